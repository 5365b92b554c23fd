# A control: u2 alone, from the image halved once.
defaults:
  - edge_vlad_u2@_here_
  - _self_

name: edge_vlad_u2_level1
halvings: 1
