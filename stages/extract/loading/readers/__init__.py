"""One reader for each format. Each has `read(file, request) -> Decoded`, and imports its decoder late."""
