"""Names for the kinds of array that pass between stages."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Image: TypeAlias = NDArray[Any]  # (height, width, 3) uint8 RGB
Vectors: TypeAlias = NDArray[Any]  # (N, D) float32
Ids: TypeAlias = NDArray[Any]  # int64 row numbers or category numbers; -1 is "none"
