"""Exact search by scans and lower bounds."""
