# @package _global_
# The defaults of `pictier build`. As a preset of `pictier run`, it scores them on a labelled folder.
defaults:
  - override /descriptor@category: fisher
  - override /descriptor@object: gist
  - override /classifier: discriminant

index:
  rule: graph
  blend: true
