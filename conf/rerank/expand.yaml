# Query expansion: searches again, with a weighted mean of the query and its first results.
name: expand
_target_: pictier.stages.index.QueryExpansion
candidates: 3
alpha: 3  # a result's weight is its cosine with the query, to this power
