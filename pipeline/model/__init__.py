"""From images to one level's vectors."""
