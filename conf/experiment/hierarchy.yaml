# @package _global_
# The two-level paper's Table 1(b): GG, GB, BG and BB, each whole and with four semantic vocabularies.
normalise_bag: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      descriptor@category: gist,bag
      descriptor@object: gist,bag
      lsa.k: null,5,25,50,100
