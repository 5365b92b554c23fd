"""Experiments: splits, both papers' methods and their baselines, scored and logged."""
