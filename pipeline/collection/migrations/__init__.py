"""Reads catalogues that are of an earlier format, or damaged, into the current format."""
