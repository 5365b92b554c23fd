# Caltech Leaves 1999: 186 photos of three species.
name: leaves
_target_: pictier.pipeline.datasets.Leaves
root: null  # the folder of image_0001.jpg to image_0186.jpg
leave_one_out: true
