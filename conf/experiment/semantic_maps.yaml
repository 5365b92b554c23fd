# @package _global_
# Tests the two-level paper's choice of LSA: GG and BB, whole and with each semantic map at two sizes.
defaults:
  - override /descriptor@object: ${descriptor@category}
  - override /semantic_map@category: none
  - override /semantic_map@object: ${semantic_map@category}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      descriptor@category: gist,bag
      semantic_map@category: none,lsa,plsa,nmf,lda,pca,neighbours,random
      lsa.n: 25,100
