"""Tiny models of each family, with seeded random weights, saved as their makers save them."""

import PIL.Image
import pytest

torch = pytest.importorskip("torch", reason="needs the deep extra")
transformers = pytest.importorskip("transformers", reason="needs the deep extra")

WORDS = "<pad> <unk> <end> this is a photo of . bricks dots waves red bus".split()  # noqa: SIM905
TOKENS = 12
_SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
_VISION = _SIZES | {"image_size": 32, "patch_size": 8}
_TEXT = _SIZES | {"vocab_size": len(WORDS), "max_position_embeddings": TOKENS}
_TEXT |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_SQUARE = {"size": {"height": 32, "width": 32}}
_CROPPED = {"size": {"shortest_edge": 32}, "crop_size": 32}

# The class that is saved, its config, its image processor and that one's settings.
FAMILIES = {
    "vit": ("ViTForImageClassification", _VISION, "ViT", _SQUARE),
    "vit_mae": ("ViTMAEModel", _VISION, "ViT", _SQUARE),
    "resnet": (
        "ResNetForImageClassification",
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
        "ConvNext",
        {"size": {"shortest_edge": 32}},
    ),
    "swin": (
        "SwinModel",
        {"image_size": 32, "embed_dim": 8, "depths": [1], "num_heads": [2]},
        "ViT",
        _SQUARE,
    ),
    "clip": ("CLIPModel", {"vision_config": _VISION, "text_config": _TEXT}, "CLIP", _CROPPED),
    "siglip": ("SiglipModel", {"vision_config": _VISION, "text_config": _TEXT}, "Siglip", _SQUARE),
    "naflex": (
        "Siglip2Model",
        {"vision_config": _SIZES | {"patch_size": 8, "num_patches": 16}, "text_config": _TEXT},
        "Siglip2",
        {"patch_size": 8, "max_num_patches": 16},
    ),
}


def save_model(family, folder, seed=0, layers=1):
    name, config, processor, settings = FAMILIES[family]
    if layers != 1:
        tower = config.get("vision_config", config) | {"num_hidden_layers": layers}
        config = config | {"vision_config": tower} if "vision_config" in config else tower
    torch.manual_seed(seed)
    kind = getattr(transformers, name)
    kind(kind.config_class(**config)).save_pretrained(folder)
    getattr(transformers, f"{processor}ImageProcessorPil")(**settings).save_pretrained(folder)
    if "text_config" in config:
        _tokenizer().save_pretrained(folder)
    return folder


def save_dinov2(folder):
    """Three layers, and two registers before the patches."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "num_register_tokens": 2}
    config = transformers.Dinov2WithRegistersConfig(image_size=56, patch_size=14, **sizes)
    transformers.Dinov2WithRegistersModel(config).save_pretrained(folder)
    return str(folder)


def image_recipe(family, folder, images):
    """As transformers' pages on these models do it."""
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    inputs = processor(list(map(PIL.Image.fromarray, images)), return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(
        folder, **({"mask_ratio": 0.0} if family == "vit_mae" else {})
    )
    with torch.no_grad():
        if "text_config" in FAMILIES[family][1]:
            return _unit(model.get_image_features(**inputs).pooler_output)
        output = model(**inputs)
    return _unit(
        output.last_hidden_state[:, 0] if family.startswith("vit") else output.pooler_output.flatten(1)
    )


def text_recipe(folder, texts):
    tokens = _tokenizer()(texts, padding="max_length", max_length=TOKENS, return_tensors="pt")
    with torch.no_grad():
        return _unit(transformers.AutoModel.from_pretrained(folder).get_text_features(**tokens).pooler_output)


def _tokenizer():
    import tokenizers

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: n for n, w in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.post_processor = tokenizers.processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", 2)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", unk_token="<unk>")


def _unit(x):
    return torch.nn.functional.normalize(x, dim=1).numpy()
