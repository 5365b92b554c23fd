"""A collection's categories: clustering, placing new pictures, and a person's corrections."""
