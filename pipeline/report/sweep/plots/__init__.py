"""A sweep's figures."""
