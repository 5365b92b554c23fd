"""The graph rule: communities of the nearest-neighbour graph."""
