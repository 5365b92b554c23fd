"""What runs the stages: command line, configuration, data sets, cache, tracking and collections."""
