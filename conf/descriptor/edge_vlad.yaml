# VLAD of the keypoints on edges (u1), joined to VLAD of a lower pyramid level (u2).
defaults:
  - base/local@_here_
  - _self_

name: edge_vlad
encoder: vlad
sampling: [edges, pyramid]
halvings: ${halvings}
min_working_side: 128
local_pca: 64
words: 64
pca: 256
