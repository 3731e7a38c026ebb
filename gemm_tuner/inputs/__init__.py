"""Users' files: shapes, configs, timing tables and models."""
