name: precomputed
_target_: pictier.pipeline.describe.precomputed.Precomputed
path: null  # an .npz with `paths` and `vectors`
