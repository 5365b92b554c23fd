# @package _global_
# Descriptors interpolate these, so that a preset can set them for only some of the descriptors it sweeps.
normalise_bag: true  # experiment=hierarchy
aggregate_sampling: dense  # experiment=edge_vlad
halvings: null  # experiment=edge_vlad

# Filled in by pictier.
user_set: []  # the keys given on the command line, which are refused rather than shrunk to fit
config_dir: null
