"""Whether a model has patch tokens, and their sizes. Its configuration tells, so no weight is loaded."""

import json
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from pictier.stages.errors import PictierError
from pictier.stages.extract.pretrained.model_files import ModelFiles
from pictier.stages.extract.pretrained.safe_loading import check_timm_model, import_transformers

_SIZES = ("num_hidden_layers", "hidden_size", "patch_size")
# Settings of models whose grid shrinks stage by stage, follows the image's shape, or has tokens after it.
_WITHOUT_ONE_GRID = ("depths", "hidden_sizes", "num_patches", "num_detection_tokens")


class NoPatchTokens(PictierError):
    pass


class PatchLayout(NamedTuple):
    layers: int
    width: int  # the values in a token
    patch: int  # its side, in pixels

    def grid(self, size: tuple[int, ...]) -> tuple[int, int]:
        """The rows and columns of patches in an input of this height and width."""
        return size[0] // self.patch, size[1] // self.patch


def patch_layout(files: ModelFiles) -> PatchLayout:
    """Refuses a model that is no vision transformer with one grid of patches in all its layers."""
    config = files.config
    if files.is_timm:
        check_timm_model(files)
        kind = config["architecture"]
        sizes = _sizes_in_timm(kind, json.dumps(config.get("model_args") or {}))
    else:
        kind, sizes = config.get("model_type"), _sizes_in_transformers(files)
    if not (sizes and all(isinstance(size, int) for size in sizes)):
        raise NoPatchTokens(
            f"A {kind} model has no patch tokens on one fixed grid. "
            "Choose a vision transformer, such as DINOv2, ViT, CLIP or SigLIP."
        )
    return PatchLayout(*sizes)


def _sizes_in_transformers(files: ModelFiles) -> list[Any]:
    config = files.config
    if "vision_config" in config:
        config = config["vision_config"]
        if not config.keys() >= set(_SIZES):  # a tower's file may leave out what equals the class's default
            config = _default_vision_config(files.config["model_type"]) | config
    return [] if config.keys() & set(_WITHOUT_ONE_GRID) else [config.get(name) for name in _SIZES]


@cache
def _default_vision_config(model_type: str) -> dict[str, Any]:
    transformers = import_transformers()
    if model_type not in transformers.CONFIG_MAPPING:
        return {}
    return dict(transformers.AutoConfig.for_model(model_type).vision_config.to_dict())


@cache
def _sizes_in_timm(architecture: str, arguments: str) -> list[Any]:
    """Its files name only the architecture, so that is built, with no values."""
    import_transformers()  # it makes torchvision importable, which timm needs
    import torch

    try:
        with torch.device("meta"):
            network = import_module("timm").create_model(architecture, **json.loads(arguments))
        (height, width), _ = network.patch_embed.patch_size, network.num_prefix_tokens
        return [len(network.blocks), network.embed_dim, height if height == width else None]
    except (AttributeError, RuntimeError, TypeError):  # another kind of network
        return []
