# @package _global_
# Groups all the images, with no split, beside k-means told the number of classes.
defaults:
  - override /descriptor@object: ${descriptor@category}

index:
  rule: graph

evaluate:
  task: clustering
  methods: [two_level, kmeans, one_cluster]
