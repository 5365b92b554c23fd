"""Changes to a collection's labels and categories, and how to take them back."""
