# The Fine-Grained Challenge 2013, labelled by its five domains.
name: fgcomp2013
_target_: pictier.pipeline.datasets.FgComp2013
root: null  # the folder of train_annos.txt, test_annos_track1.txt, train_images/ and test_images/
crop: false  # cut each image to its bounding box
