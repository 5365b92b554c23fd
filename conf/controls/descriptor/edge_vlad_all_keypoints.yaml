# A control: edge-VLAD with all keypoints in place of those on edges.
defaults:
  - edge_vlad@_here_
  - _self_

name: edge_vlad_all_keypoints
sampling: [keypoints, pyramid]
