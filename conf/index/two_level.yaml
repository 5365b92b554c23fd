rule: radius  # a file in rule/, whose settings are overridden as index.NAME.SETTING
engine: exact  # likewise, a file in engine/
radii: auto
quantiles: null  # of `auto` radii; null is 14 of them
order: shuffle
granularity: 1.0
categories: null
blend: false
k: 5
search: probed  # inside the nearest categories; fused ranks all images by both levels
probes: null  # the rule's own: 1 for radius, auto for the others
