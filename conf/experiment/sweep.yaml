# @package _global_
# What `make sweep` runs: the radius and k grids, with GIST for the categories.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      descriptor@object: gist,bag
      lsa.k: null,5,25,50,100
