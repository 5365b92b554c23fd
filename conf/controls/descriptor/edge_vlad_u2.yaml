# Edge-VLAD's second half alone.
defaults:
  - edge_vlad@_here_
  - _self_

name: edge_vlad_u2
sampling: pyramid
