# Every setting of a descriptor made from local features. docs/descriptors.md explains them.
_target_: pictier.stages.codebook.LocalDescriptor

feature: sift  # sift | colour_sift
sampling: keypoints  # keypoints | dense | edges | pyramid, or a list of them
root_sift: true
backend: native  # native | opencv
patch: 24
step: 8
min_working_side: 64
max_working_side: 256
edge_distance: 2
halvings: null

local_pca: null
local_whiten: false
codebook: kmeans  # kmeans | hartigan | tree | mixture
words: 960
branching: 10
sample_images: 1000
sample_size: 100000

encoder: bow  # bow | vlad | fisher
signed_root: true
word_l2: false
normalise: true
pca: null
whiten: false
