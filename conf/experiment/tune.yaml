# @package _global_
# A search with Optuna, by the validation score. A setting that the command gives is not searched.
evaluate:
  ranked_queries: 200  # no trial is chosen by the scores that these are for

tune:
  trials: 40
  # Each takes a list, or a range such as {low: 20, high: 400, log: true}.
  # Any other setting can be added under its own key, such as index.k: [1, 5, 15].
  space:
    category: [gist, bag]
    object: [gist, bag]
    lsa_k: [5, 25, 50, 100, null]
    lsa_n: [50, 100, 200]
    rule: [radius, graph]
    quantile: [0.8, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999]  # of the radius
    classifier: [vote, discriminant]
