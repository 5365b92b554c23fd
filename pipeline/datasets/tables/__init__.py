"""CSV files that list or label images."""
