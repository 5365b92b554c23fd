"""Side-by-side measurements of speed and quality. docs/benchmarks.md holds the results."""
