"""From overrides to checked settings, and from names to the parts that they stand for."""
