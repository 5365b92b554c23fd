# The two-level paper's map, with lsa.k concepts (25 unless set) and lsa.n words. Setting lsa.k alone picks it.
semantic_map:
  name: lsa
  _target_: pictier.stages.semantic_map.SemanticMap
