# The gradient of a Gaussian mixture's likelihood.
defaults:
  - base/local@_here_
  - _self_

name: fisher
encoder: fisher
codebook: mixture
sampling: ${aggregate_sampling}
feature: colour_sift
min_working_side: 128
local_pca: 64
words: 64
pca: 256
