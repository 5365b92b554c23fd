# A bag of words on grey SIFT.
defaults:
  - base/local@_here_
  - _self_

name: bow
sampling: dense
