"""The verdict, statistics, comparisons and the HTML page."""
