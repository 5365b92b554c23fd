"""The best setting in pictures: its categories, its tiers and its mistakes."""
