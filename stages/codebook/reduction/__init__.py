"""PCA, of local features and of whole descriptors."""
