"""What we refuse to read. Each limit is far above what a real job brings."""

MAX_CSV_BYTES = 512 << 20
MAX_LINES = 100_000  # of a shapes file or a config file
MAX_TIMING_LINES = 5_000_000
MAX_SIZE = 100_000_000  # M, N, K or B; a convolution over an 8K frame has M = 33 million
MAX_COUNT = 1_000_000_000
MAX_DIM_COMBINATIONS = 1_000
