# The control for LSA: terms are dealt at random into lsa.n words.
semantic_map:
  name: random
  _target_: pictier.stages.semantic_map.RandomMerge
