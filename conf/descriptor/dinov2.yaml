defaults:
  - pretrained@_here_
  - _self_

name: dinov2
_target_: pictier.stages.extract.Dinov2
model: facebook/dinov2-small
side: 224
