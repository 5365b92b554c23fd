"""The rules that form categories."""
