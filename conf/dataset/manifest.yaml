# A CSV file with the column path, and optionally label, split and group.
name: manifest
_target_: pictier.pipeline.datasets.Manifest
root: null  # the CSV file
images: null  # where relative paths start; the CSV file's folder by default
