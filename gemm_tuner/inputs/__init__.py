"""Users' files: shapes, configs, models and what ACL's programs record."""
