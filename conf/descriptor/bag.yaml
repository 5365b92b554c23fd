# The two-level paper's bag of words, on colour SIFT.
defaults:
  - base/local@_here_
  - _self_

name: bag
feature: colour_sift
sampling: dense
local_pca: 64
normalise: ${normalise_bag}
