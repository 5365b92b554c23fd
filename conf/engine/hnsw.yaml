_target_: pictier.stages.index.HnswIndex
links: 16
build_effort: 48
search_effort: 96
seed: 0
