"""What a set of images holds besides its categories."""
