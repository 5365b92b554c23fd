# Any folder of images. Folders such as train/, val/ and test/ are its split, at any depth.
name: folder
_target_: pictier.pipeline.datasets.Folder
root: null
label_depth: 1  # which level of class folders is the label; 0 for no labels
path_column: null  # as in manifest.yaml, for a table beside the images, or the table of build --labels
label_column: null
