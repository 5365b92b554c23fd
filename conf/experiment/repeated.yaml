# @package _global_
# Five splits, with error bars: both rules, with and without LSA, beside flat search and the controls.
repeats: 5

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      descriptor@object: gist,bag
      lsa.k: null,25
      index.rule: radius,graph
