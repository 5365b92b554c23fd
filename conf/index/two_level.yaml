rule: radius
radii: auto
order: shuffle
granularity: 1.0
categories: null
blend: false
k: 5
probes: null  # 1 for the radius rule, auto for the graph rule
engine: exact
slim: {}
hnsw: {}
