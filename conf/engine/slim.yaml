_target_: pictier.stages.index.SlimTree
capacity: 32
choice: distance  # distance | occupancy | random
metric: l2  # l2 | l1
auto_slim_down: true
seed: 0
