# A control: edge-VLAD with u2 from the image halved three times.
defaults:
  - edge_vlad@_here_
  - _self_

name: edge_vlad_level3
halvings: 3
