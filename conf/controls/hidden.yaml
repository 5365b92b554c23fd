# @package _global_
# Parts interpolate these, so that a preset can set them for only some of the parts that it sweeps.
normalise_bag: true  # experiment=hierarchy
aggregate_sampling: dense  # experiment=edge_vlad
halvings: null  # experiment=edge_vlad
open_set: false  # experiment=collection
category_follows_object: false  # experiment=retrieval

# Filled in by pictier.
user_set: []  # the keys given on the command line, which are refused rather than shrunk to fit
config_dir: null
