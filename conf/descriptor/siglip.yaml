# An image-and-text model, so it can also search and classify by words.
defaults:
  - pretrained@_here_
  - _self_

name: siglip
model: google/siglip2-base-patch16-224
