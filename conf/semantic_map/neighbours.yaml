# lsa.n values in a metric that is learned, without labels, from which training images are neighbours.
semantic_map:
  name: neighbours
  _target_: pictier.stages.index.NeighbourMetric
  plain_weight: 0.5
