"""Results for people: the pages of a collection and of a sweep, and tables for terminals and papers."""
