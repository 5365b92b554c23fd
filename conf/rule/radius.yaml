# The two-level paper's rule. Its radius comes from index.radii.
_target_: pictier.stages.index.RadiusRule
