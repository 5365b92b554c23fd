# The gradient of a Gaussian mixture's likelihood.
defaults:
  - base/local@_here_
  - _self_

name: fisher
encoder: fisher
codebook: mixture
sampling: ${aggregate_sampling}
local_pca: 64
words: 64
pca: 256
