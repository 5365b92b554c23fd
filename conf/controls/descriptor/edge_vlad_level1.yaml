# A control: edge-VLAD with u2 from the image halved once.
defaults:
  - edge_vlad@_here_
  - _self_

name: edge_vlad_level1
halvings: 1
