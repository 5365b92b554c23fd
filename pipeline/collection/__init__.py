"""Collections: a saved index of a user's own images."""
