# Orders the first results by how well their local features match the query's.
name: match
_target_: pictier.stages.index.LocalMatching
candidates: 10
layer: null  # whose patch tokens are matched; null is two thirds of the way through the model
