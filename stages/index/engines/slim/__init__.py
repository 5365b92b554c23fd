"""The Slim-tree."""
