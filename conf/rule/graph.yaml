# Communities of the nearest-neighbour graph. It also takes index.granularity or index.categories.
_target_: pictier.stages.index.GraphRule
neighbours: 20
