# Non-negative matrix factorisation, with lsa.n topics.
semantic_map:
  name: nmf
  _target_: pictier.stages.semantic_map.Nmf
  iterations: 200
