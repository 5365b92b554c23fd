# The lsa.n principal components of the finished descriptor.
semantic_map:
  name: pca
  _target_: pictier.stages.codebook.Pca
  whiten: false
