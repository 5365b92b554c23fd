# @package _global_
# The edge-VLAD paper's comparison: k-means on Caltech Leaves, with its settings for every descriptor.
defaults:
  - override /dataset: leaves
  - override /descriptor@category: edge_vlad

aggregate_sampling: keypoints
halvings: 2

category:
  feature: sift
  root_sift: false
  min_working_side: null
  max_working_side: null
  local_pca: null
  words: 256
  signed_root: false
  word_l2: false
  pca: null

evaluate:
  methods: [kmeans]
  kmeans:
    clusters: 3
    seeds: 10
    restarts: 100  # so that a score reflects the descriptor, not where k-means started

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      descriptor@category: fisher,vlad,edge_vlad,edge_vlad_u1,edge_vlad_u2
