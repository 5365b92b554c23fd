# VLAD of a pretrained model's patch tokens, as in AnyLoc. docs/results/patches.md shows what chose these values.
defaults:
  - base/local@_here_
  - _self_

name: patch_vlad
feature: patches
encoder: vlad
words: 32
word_l2: true
sample_size: 50000
