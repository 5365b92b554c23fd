"""Finds what is wrong with a collection: duplicates, leaks, wrong labels and bad images."""
