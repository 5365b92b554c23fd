"""A collection on disk, as docs/formats.md describes it."""
