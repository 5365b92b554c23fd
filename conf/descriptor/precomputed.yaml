name: precomputed
_target_: pictier.pipeline.precomputed.Precomputed
path: null  # an .npz with `paths` and `vectors`
