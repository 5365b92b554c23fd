# The two-level paper's: the commonest label among the index.k nearest neighbours.
name: vote
_target_: pictier.stages.index.Vote
