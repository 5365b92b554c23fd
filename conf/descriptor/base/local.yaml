# Every setting of a descriptor made from local features. docs/descriptors.md explains them.
_target_: pictier.stages.codebook.LocalDescriptor

feature: sift  # sift | colour_sift | patches
sampling: keypoints  # keypoints | dense | edges | pyramid, or a list of them
root_sift: true
backend: native  # native | opencv
patch: 24
step: 8
min_working_side: 64
max_working_side: 256
edge_distance: 2
halvings: null

# For feature=patches, which needs the `deep` extra.
model: facebook/dinov2-small  # a vision transformer on huggingface.co, or a folder
revision: null
layer: -1  # 1 is the first, and -1 the last
side: 224  # DINOv2 sees the whole image at this size; with null, or another model, its own preprocessing applies
precision: ${precision}
batch: 128
device: auto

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
