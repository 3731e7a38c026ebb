"""From any source to one table with a row for each experiment."""
