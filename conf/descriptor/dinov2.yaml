# Needs the `deep` extra, and downloads the model on first use.
name: dinov2
_target_: pictier.stages.extract.Dinov2
model: facebook/dinov2-small
side: 224
batch: 16
device: auto
