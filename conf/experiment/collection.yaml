# @package _global_
# The defaults of `pictier build`. As a preset of `pictier run`, it scores them on a labelled folder.
defaults:
  - override /descriptor@category: fisher
  - override /descriptor@object: gist
  - override /classifier: discriminant

precision: fast

index:
  rule: graph
  blend: true
