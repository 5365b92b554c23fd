"""The one model: reading images, fitting the two levels, and saving and loading the result."""
