# Residuals from the nearest word, summed word by word.
defaults:
  - base/local@_here_
  - _self_

name: vlad
encoder: vlad
sampling: ${aggregate_sampling}
feature: colour_sift
min_working_side: 128
local_pca: 64
words: 64
pca: 256
