"""How long one run of the user's program may take."""

DEFAULT_TIMEOUT_S = 900  # on a small board, ACL's tuner takes minutes
MAX_TIMEOUT_S = 7 * 24 * 3600
