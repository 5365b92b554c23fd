# Probabilistic latent semantic analysis, with lsa.n topics.
semantic_map:
  name: plsa
  _target_: pictier.stages.semantic_map.Plsa
  iterations: 200
