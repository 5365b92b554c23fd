# Every setting and its default. docs/configuration.md explains them.
defaults:
  - _self_
  - controls/hidden
  - dataset: digits
  - descriptor@category: gist
  - descriptor@object: gist
  - semantic_map@category: null  # lsa, if lsa.k is set
  - semantic_map@object: null
  - index: two_level
  - classifier: vote
  - rerank: none  # for experiment=retrieval
  - compute: local
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

runs_dir: runs
tracking_uri: null

precision: auto  # of pretrained models, at both levels

seed: 0
repeats: 1
seeds:  # null follows `seed`
  split: null
  codebook: null
  order: null
  clustering: null

dataset:
  size: null
  bands: null
  nodata: null
  value_range: null
  subset: null
  subset_seed: 0
  shares: null
  leave_one_out: false
  edited_copies: false
  relevant: null  # for retrieval: a table of query, path and junk

split:
  test_share: 0.37
  validation_share: 0.2
  folds: null

vocabulary:
  root: null

sample:
  levels: null  # the most training images that PCA, semantic maps and the value range learn from; null is all
  classifier: null  # likewise, for a classifier that learns
  gist_stands_in: false  # for a preset's fisher, under 30 training images

decoded_side: null  # null decodes a file for each level; `shared` or a number of pixels decodes it once for both

lsa:
  k: null
  n: 100
  category:
    k: ${lsa.k}
    n: ${lsa.n}
  object:
    k: ${lsa.k}
    n: ${lsa.n}

evaluate:
  task: classification  # experiment=retrieval and experiment=clustering set the other two
  methods: [two_level, flat, kmeans, one_cluster, zero_shot]
  controls: true
  depth: 20
  hit_rates: [1, 2, 4, 8]  # each N gives the column hit_rate_at_N
  within: null  # for retrieval: the distance up to which an image is relevant
  ranked_queries: null  # for the scores down to R; null is all of them, or 200 in a large set
  select_by: harmonic_f
  kmeans:
    clusters: null
    max_clusters: 256
    seeds: 1
    restarts: 3

tune: null  # see experiment/tune.yaml

hydra:
  searchpath: [pkg://pictier.conf.controls]
  job:
    chdir: false
