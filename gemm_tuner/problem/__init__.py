"""What is tuned: shapes, configs, experiments and their rules. Imports nothing else of ours."""
