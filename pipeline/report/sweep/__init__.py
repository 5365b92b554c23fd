"""A sweep's headline, page, tables and figures."""
