"""The commands of `pictier`."""
