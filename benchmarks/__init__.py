"""Side-by-side measurements of speed and quality. docs/results/speed.md holds the results."""
