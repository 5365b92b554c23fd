"""From files to pixels, and from pixels to global descriptors or local features."""

from typing import TYPE_CHECKING

from pictier.stages.lazy_imports import lazy_imports

if TYPE_CHECKING:
    from pictier.stages.extract.gist import Gist
    from pictier.stages.extract.image_stats import (
        STATS_LENGTH,
        fit_value_range,
        has_deep_values,
        image_sizes,
        inspect_image,
    )
    from pictier.stages.extract.loading.loader import LOADER_VERSION, load_image
    from pictier.stages.extract.loading.settings_and_limits import (
        IMAGE_SUFFIXES,
        Box,
        Loading,
        TemporarilyUnreadable,
        UnreadableImage,
    )
    from pictier.stages.extract.patches import Patches
    from pictier.stages.extract.pretrained.pretrained_model import Dinov2, Pretrained
    from pictier.stages.extract.sift import Sift, draw_edge_keypoints
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = [
    "IMAGE_SUFFIXES",
    "LOADER_VERSION",
    "STATS_LENGTH",
    "Box",
    "Dinov2",
    "Gist",
    "Loading",
    "Patches",
    "Pretrained",
    "Sift",
    "TemporarilyUnreadable",
    "UnreadableImage",
    "draw_edge_keypoints",
    "fit_value_range",
    "has_deep_values",
    "image_sizes",
    "inspect_image",
    "load_image",
]
