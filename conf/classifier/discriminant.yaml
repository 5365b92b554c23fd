# A linear discriminant inside each category, with a calibrated confidence.
name: discriminant
_target_: pictier.stages.index.Discriminant
shrinkage: null  # of the covariance, from above 0 to 1; null tunes it on validation images
open_set: ${open_set}  # whether the confidence allows for classes that have no labels
