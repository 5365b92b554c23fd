"""Which images show the same picture. Keypoints and thumbnails propose pairs, and pixels decide."""

COPIES_VERSION = 8
