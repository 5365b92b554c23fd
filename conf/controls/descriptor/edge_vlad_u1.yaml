# Edge-VLAD's first half alone.
defaults:
  - edge_vlad@_here_
  - _self_

name: edge_vlad_u1
sampling: edges
