"""What serves one preset alone: the variants of edge-VLAD, and values that descriptors refer to."""
