# @package _global_
# Every stage, on a tiny subset.
defaults:
  - override /descriptor@object: bag

dataset:
  subset: 120
lsa:
  k: 5
  n: 20
