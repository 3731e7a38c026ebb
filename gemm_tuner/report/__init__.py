"""Statistics, comparisons and the HTML page."""
