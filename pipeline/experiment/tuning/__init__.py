"""`experiment=tune`: a search of settings with Optuna."""
