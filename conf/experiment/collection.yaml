# @package _global_
# The defaults of `pictier build`. As a preset of `pictier run`, it scores them on a labelled folder.
defaults:
  - override /descriptor@category: fisher
  - override /descriptor@object: gist
  - override /classifier: discriminant

precision: fast
open_set: true

sample:
  levels: 4096
  classifier: 12000
  gist_stands_in: true

decoded_side: shared

index:
  rule: graph
  blend: true
  search: fused
