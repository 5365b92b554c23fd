# scikit-learn's 1,797 handwritten digits; needs no download.
name: digits
_target_: pictier.pipeline.datasets.Digits
