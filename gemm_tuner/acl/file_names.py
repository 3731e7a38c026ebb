"""The names that ACL's graph API looks for."""

MLGO_FILE = "heuristics.mlgo"
TUNER_FILE = "acl_tuner.csv"
