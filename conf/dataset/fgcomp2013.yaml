# The Fine-Grained Challenge 2013.
name: fgcomp2013
_target_: pictier.pipeline.datasets.FgComp2013
root: null  # the folder of train_annos.txt, test_annos_track1.txt, train_images/ and test_images/
label_depth: 1  # 1 for the five domains; 2 for the 569 classes, on a split of the training images
crop: false  # cut each image to its bounding box
