"""The main job: search, train, export and report."""
