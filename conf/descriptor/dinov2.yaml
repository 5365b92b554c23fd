# Needs the `deep` extra, and downloads the model on first use.
name: dinov2
_target_: pictier.stages.extract.Dinov2
model: facebook/dinov2-small
revision: null  # a commit, branch or tag on the hub; null takes the copy on this machine, or else the newest
side: 224
batch: 16
device: auto
