# @package _global_
# Queries against a database. What is relevant is the class, unless evaluate.within or dataset.relevant is set.
defaults:
  - override /descriptor@category: ${descriptor@object}

category_follows_object: true

index:
  rule: graph
  search: fused

evaluate:
  task: retrieval
  methods: [two_level, flat]
  controls: false
  hit_rates: [1, 5, 10, 20]
