"""Turns texts into a text tower's inputs, also without transformers once its tokenizer is stored."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from pictier.stages.arrays import Array
from pictier.stages.errors import PictierError
from pictier.stages.extract.pretrained.model_files import ModelFiles

Tokenize = Callable[[list[str]], Mapping[str, Sequence[Sequence[int]]]]

# transformers' names of a model's inputs, and those of the tokenizers library.
_FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
_BYTE_TOKENS = {f"<0x{byte:02X}>" for byte in range(256)}


def text_inputs(files: ModelFiles, tokenize: Tokenize, length: int, texts: list[str]) -> dict[str, Array]:
    """Each input as (texts, length) integers. `tokenize` pads to `length`, and cuts nothing off."""
    # SigLIP was trained on lower case, and pools the last position, so padding to the longest ruins it.
    if str(files.config.get("model_type")).startswith("siglip"):
        texts = [text.lower() for text in texts]
    tokens = tokenize(texts)
    for text, ids in zip(texts, tokens["input_ids"], strict=True):
        if len(ids) > length:
            raise PictierError(f"{text[:30]!r}... is too long: the model reads {length} tokens.")
    return {name: np.array(values, np.int64) for name, values in tokens.items()}


class StoredTokenizer:
    """A tokenizer of the tokenizers library, which gives the inputs that are named in `inputs`.

    Loading SigLIP 2's byte-pair encoding takes longer than all the rest of a search. Its merges only form
    parts of the text, so each call loads just the tokens that occur in its texts, and gets the same result.
    `tokens` is that vocabulary in the order of its ids, and `merges` (M, 3) has the ids of each merge's two
    parts and its result. Both are empty if the `definition` holds its own vocabulary.
    """

    def __init__(self, definition: Any, inputs: list[str], tokens: list[str], merges: Array) -> None:
        self.definition, self.inputs, self.tokens, self.merges = definition, inputs, tokens, merges

    @classmethod
    def of(cls, definition: Any, inputs: list[str]) -> Self:
        """From the content of a tokenizer.json."""
        model = definition["model"]
        has_affixes = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
        if model["type"] == "BPE" and not has_affixes:
            ids = model["vocab"]
            tokens = sorted(ids, key=ids.get)
            has_added = all(added["content"] in ids for added in definition["added_tokens"])
            if has_added and [ids[token] for token in tokens] == list(range(len(tokens))):
                merges = np.array([(ids[a], ids[b], ids[a + b]) for a, b in model["merges"]], np.int32)
                emptied = definition | {"model": model | {"vocab": {}, "merges": []}}
                return cls(emptied, inputs, tokens, merges.reshape(-1, 3))
        return cls(definition, inputs, [], np.zeros((0, 3), np.int32))

    def __call__(self, texts: list[str]) -> dict[str, list[list[int]]]:
        encodings = list(map(self._tokenizer_for(texts).encode, texts))
        return {name: [getattr(each, _FIELDS[name]) for each in encodings] for name in self.inputs}

    def _tokenizer_for(self, texts: list[str]) -> Any:
        if not self.tokens:
            return _tokenizer(self.definition)
        tokens, wanted = self.tokens, self._may_occur(texts)
        merges = self.merges[wanted[self.merges].all(axis=1), :2]
        vocabulary = {
            "vocab": {tokens[number]: number for number in np.flatnonzero(wanted).tolist()},
            "merges": [(tokens[a], tokens[b]) for a, b in merges.tolist()],
        }
        return _tokenizer(self.definition | {"model": self.definition["model"] | vocabulary})

    def _may_occur(self, texts: list[str]) -> Array:
        """(tokens,) whether each may be part of an encoding."""
        plain = _tokenizer(self.definition | {"added_tokens": []})
        normalised = [plain.normalizer.normalize_str(text) for text in texts] if plain.normalizer else texts
        added = {each["content"] for each in self.definition["added_tokens"]}
        # An added token splits a text, and so may change the pieces on either side.
        if any(token in text for text in {*texts, *normalised} for token in added):
            return np.ones(len(self.tokens), bool)
        if split := plain.pre_tokenizer:
            normalised = [piece for text in normalised for piece, _ in split.pre_tokenize_str(text)]
        pieces, always = "".join(normalised), {*added, *_BYTE_TOKENS, self.definition["model"]["unk_token"]}
        return np.array([token in pieces or token in always for token in self.tokens])


def _tokenizer(definition: Any) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_str(json.dumps(definition))
