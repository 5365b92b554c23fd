# Any folder of images. train/, val/ and test/ at its top are its split.
name: folder
_target_: pictier.pipeline.datasets.Folder
root: null
label_depth: 1  # which folder level is the label; 0 for no labels
