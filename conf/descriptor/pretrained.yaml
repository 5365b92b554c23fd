# Any image model of transformers or timm. Needs the `deep` extra, and downloads the model on first use.
name: pretrained
_target_: pictier.stages.extract.Pretrained
model: ???  # a name on huggingface.co, or a folder
revision: null  # a commit, branch or tag on the hub; null takes the copy on this machine, or else the newest
precision: ${precision}
batch: 128
device: auto
