# No map, even if lsa.k is set.
semantic_map: none
