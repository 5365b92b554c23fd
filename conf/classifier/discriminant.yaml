# A linear discriminant inside each category, with a calibrated confidence.
name: discriminant
_target_: pictier.stages.index.Discriminant
shrinkage: null  # of the covariance, from above 0 to 1; null tunes it on validation images
