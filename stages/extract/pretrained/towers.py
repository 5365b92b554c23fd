"""A model's image tower or text tower, as a torch module that gives one vector for each input."""

import inspect
import logging
import math
from functools import partial
from typing import Any

import torch

from pictier.stages.errors import PictierError
from pictier.stages.extract.pretrained.model_files import HEAD, ModelFiles
from pictier.stages.extract.pretrained.patch_layout import patch_layout
from pictier.stages.extract.pretrained.safe_loading import import_transformers, load
from pictier.stages.extract.pretrained.tokenizing import text_inputs


class ImageTower(torch.nn.Module):
    """Gives a projection's output or a classifier's input, where the encoder alone would miss weights.

    Otherwise it pools as the encoder does. Without a trained pooler, that is its class token, or the mean.
    With a `layer`, counted from 1, each row goes on with that layer's patch tokens, in reading order.
    """

    def __init__(self, files: ModelFiles, layer: int | None = None) -> None:
        super().__init__()
        self.layer, self.layout = layer, patch_layout(files) if layer else None
        self.network, self.has_trained_pooler = _load_network(files, without="text_model")
        self.embedding = files.embedding
        if self.embedding == "classifier_input":
            _bypass_heads(self.network)
        self.has_class_token = any(
            name.endswith(("cls_token", "class_embedding")) for name, _ in self.network.named_parameters()
        )
        self.eval()

    def forward(self, **inputs: Any) -> Any:
        is_dual = self.embedding != "classifier_input" and hasattr(self.network, "get_text_features")
        run = self.network.get_image_features if is_dual else self.network
        if not self.layer:
            return self._vectors(run(**inputs))
        output = run(**inputs, output_hidden_states=True)
        tokens = self._tokens(output, inputs["pixel_values"].shape[2:])
        return torch.cat([self._vectors(output), tokens.flatten(1)], dim=1)

    def _vectors(self, output: Any) -> Any:
        if self.embedding == "classifier_input":
            return output.logits
        if self.embedding == "projection":
            return output.image_embeds.flatten(1)
        pooled = output.get("pooler_output") if self.has_trained_pooler else None
        if pooled is not None:
            return pooled.flatten(1)
        states = output.last_hidden_state
        if states.ndim == 4:
            return states.mean((2, 3))
        return states[:, 0] if self.has_class_token else states.mean(1)

    def _tokens(self, output: Any, size: tuple[int, int]) -> Any:
        """The last layer's come after the model's final norm, where it has one."""
        assert self.layer and self.layout
        states = output.get("last_hidden_state") if self.layer == self.layout.layers else None
        if states is None:
            states = output.hidden_states[self.layer - self.layout.layers - 1]
        if states.ndim == 4:  # timm gives them as a map
            return states.flatten(2).transpose(1, 2)
        # Any class token and registers come first.
        tokens = states[:, -math.prod(self.layout.grid(size)) :]
        if (order := output.get("ids_restore")) is not None:  # a masked autoencoder shuffles them
            return tokens.gather(1, order[..., None].expand_as(tokens))
        return tokens


class TextTower:
    def __init__(self, files: ModelFiles) -> None:
        self.files = files
        self.network, _ = _load_network(files, without="vision_model")
        self.tokenizer = load("AutoTokenizer", files)
        positions = self.network.config.text_config.max_position_embeddings
        self.length = min(positions, self.tokenizer.model_max_length)

    @property
    def logit_scale(self) -> float:
        """What the model multiplies cosines by, before a softmax. CLIP's stands in where it has none."""
        scale = getattr(self.network, "logit_scale", None)
        return 100.0 if scale is None else float(scale.detach().exp())

    def inputs(self, texts: list[str]) -> dict[str, Any]:
        tokenize = partial(self.tokenizer, padding="max_length", max_length=self.length, verbose=False)
        return text_inputs(self.files, tokenize, self.length, texts)

    def __call__(self, texts: list[str]) -> Any:
        tensors = {name: torch.from_numpy(values) for name, values in self.inputs(texts).items()}
        with torch.inference_mode():
            return self.network.get_text_features(**tensors).pooler_output.numpy()


def _load_network(files: ModelFiles, without: str) -> tuple[Any, bool]:
    """The network less one tower, whose weights are never read, and whether the file held its pooler."""
    whole, config = _class_and_config(files)
    if hasattr(config, "mask_ratio"):
        config.mask_ratio = 0.0  # a masked autoencoder would hide patches at random
    if files.is_timm and config.model_args:
        config.model_args.pop("num_classes", None)  # the head is left out
    pooling = (
        {"add_pooling_layer": True} if "add_pooling_layer" in inspect.signature(whole).parameters else {}
    )

    def start(network: Any, *arguments: Any, **options: Any) -> None:
        whole.__init__(network, *arguments, **options | pooling)
        if hasattr(network, without):
            setattr(network, without, torch.nn.Identity())

    kind = type(whole.__name__, (whole,), {"__init__": start, "__module__": whole.__module__})
    network, report = load(
        kind, files, config=config, use_safetensors=True, dtype=torch.float32, output_loading_info=True
    )
    # transformers fills what the file lacks with random numbers.
    missing = {
        name for name in report["missing_keys"] if not name.endswith(("mask_token", "batches_tracked"))
    }
    if untrained := {name for name in missing if not name.startswith("pooler.")}:
        raise PictierError(f"Can't load the model in {files.folder}: its weights lack {min(untrained)}.")
    _tell_of_unused(report["unexpected_keys"], without)
    return network.eval(), not missing


def _class_and_config(files: ModelFiles) -> tuple[Any, Any]:
    transformers = import_transformers()
    if files.embedding == "projection" and (saved := getattr(transformers, files.architecture, None)):
        return saved, load(saved.config_class, files)
    config = load("AutoConfig", files)
    is_classifier = files.embedding == "classifier_input"
    classes = (
        transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING if is_classifier else transformers.MODEL_MAPPING
    )
    found = None if files.embedding == "projection" else classes.get(type(config), None)
    if found is None:
        named = files.architecture or config.model_type
        raise PictierError(
            f"Can't load the model in {files.folder}: transformers has no encoder for {named}."
        )
    return found[0] if isinstance(found, tuple) else found, config


def _bypass_heads(classifier: torch.nn.Module) -> None:
    """Without its last linear layers, a classifier's logits are the embedding that they were given."""
    for name, module in list(classifier.named_modules()):
        if isinstance(module, torch.nn.Linear) and HEAD.search(name.partition(".")[0]):
            classifier.set_submodule(name, torch.nn.Identity())


def _tell_of_unused(names: set[str], without: str) -> None:
    """What is left is most often a decoder, but may be a layer that only the model's own code has."""
    unused = sorted(
        name
        for name in names
        if not any(
            part in (without, "mask_token", "position_ids") or HEAD.search(part) for part in name.split(".")
        )
    )
    if unused:
        logging.getLogger("pictier").warning(
            f"{len(unused)} of the model's weights, such as {unused[0]}, have no part in its vectors."
        )
