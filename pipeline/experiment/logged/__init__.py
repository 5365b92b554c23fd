"""What is done with a logged result: computing it again, and building from its settings."""
