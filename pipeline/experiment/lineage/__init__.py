"""What made a result: its stages, command, code and libraries."""
