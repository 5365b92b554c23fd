# Latent Dirichlet allocation, with lsa.n topics.
semantic_map:
  name: lda
  _target_: pictier.stages.semantic_map.Lda
  iterations: 20
