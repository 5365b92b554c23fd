name: precomputed
_target_: pictier.pipeline.model.precomputed.Precomputed
path: null  # an .npz with `paths` and `vectors`
