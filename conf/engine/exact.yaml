_target_: pictier.stages.index.ExactIndex
