"""Ways to learn visual words from local features."""
