# A CSV file that names images, and optionally their labels, splits and groups.
name: manifest
_target_: pictier.pipeline.datasets.Manifest
root: null  # the CSV file
images: null  # where relative paths start; the CSV file's folder by default
path_column: null  # the header of the images' paths or ids; found from the table by default
label_column: null  # the header of the labels, a list of one-hot headers, or none
