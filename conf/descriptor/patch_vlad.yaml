# VLAD of a pretrained model's patch tokens, as in AnyLoc. docs/results/patches.md shows what chose these values.
defaults:
  - base/local@_here_
  - _self_

name: patch_vlad
feature: patches
encoder: vlad
words: 32
signed_root: false
word_l2: true
pca: 512
sample_images: 500
sample_size: 50000
