# A control: u2 alone, from the image halved three times.
defaults:
  - edge_vlad_u2@_here_
  - _self_

name: edge_vlad_u2_level3
halvings: 3
