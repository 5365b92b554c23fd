# Any folder of images. train/, val/ and test/ at its top are its split.
name: folder
_target_: pictier.pipeline.datasets.Folder
root: null
label_depth: 1  # which folder level is the label; 0 for no labels
path_column: null  # as in manifest.yaml, for a _classes.csv or the table of build --labels
label_column: null
