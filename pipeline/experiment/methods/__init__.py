"""The result rows of each method: the two-level index and its baselines."""
