"""A collection's page."""
