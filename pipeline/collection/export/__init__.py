"""Writes a collection's images into a folder for each category or label, or lists them in a manifest."""
