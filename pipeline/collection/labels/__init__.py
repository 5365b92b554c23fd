"""A collection's labels: those that are given, and those that are predicted."""
