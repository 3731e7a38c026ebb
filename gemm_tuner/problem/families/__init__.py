"""One module for each `Strategy`, named after it, whose `FAMILY` describes its kernels."""
