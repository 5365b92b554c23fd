"""A collection as the app and the offline page show it."""
