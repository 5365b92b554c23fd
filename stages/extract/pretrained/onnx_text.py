"""Runs a text tower with ONNX Runtime, so that a search by words imports neither torch nor transformers.

The converted graph takes its weights as inputs. They are mapped from the model's own files, so they need no
second copy on disk, and of the tokens' embeddings only those in the text are ever read.
"""

import io
import json
import logging
from functools import partial
from pathlib import Path

import numpy as np

from pictier.stages.arrays import Array, Vectors
from pictier.stages.extract.pretrained import onnx_runner
from pictier.stages.extract.pretrained.model_cache import cache_folder, kept
from pictier.stages.extract.pretrained.model_files import ModelFiles
from pictier.stages.extract.pretrained.tokenizing import StoredTokenizer, text_inputs
from pictier.stages.threads import in_slices

_VERSION = 1
# The graph is traced with the first. On both it must agree with transformers, and so must the tokenizer.
_TRIAL_TEXTS = ["a photo", "Red, café 7"]
_HEADER_LENGTH = 8  # the bytes at the start of a safetensors file that give its header's length


class OnnxTextTower:
    def __init__(self, files: ModelFiles, converted: bytes) -> None:
        with np.load(io.BytesIO(converted)) as parts:
            graph, merges, values = parts["graph"], parts["merges"], json.loads(parts["values"].tobytes())
        self.files, self.length, self.logit_scale = files, values["length"], values["logit_scale"]
        self.tokenizer = StoredTokenizer(values["definition"], values["inputs"], values["tokens"], merges)
        with onnx_runner.raising_memory_error():
            self.session = onnx_runner.session_of(graph.tobytes())

    def __call__(self, texts: list[str]) -> Vectors:
        tokens = text_inputs(self.files, self.tokenizer, self.length, texts)
        weights = _mapped_weights(self.files)  # for this call alone, so that their memory is free after it
        names = [each.name for each in self.session.get_inputs()]
        rows: dict[int, Vectors] = {}

        def work(part: slice) -> None:
            inputs = {name: tokens[name][part] if name in tokens else weights[name] for name in names}
            with onnx_runner.raising_memory_error():
                rows[part.start] = self.session.run(None, inputs)[0]

        in_slices(work, len(texts), 1)
        return np.concatenate([rows[row] for row in range(len(texts))])


def onnx_text_tower(files: ModelFiles) -> OnnxTextTower | None:
    """None for a model whose weights are not float32, or that has no tokenizer of the tokenizers library.

    Raises `NotConverted` if converting fails.
    """
    onnx_runner.disable_telemetry()
    if not (files.has_fast_tokenizer and _mapped_weights(files)):
        return None
    folder = cache_folder(["text", _VERSION, files.digest(), files.config, files.tokenizer_digest()])
    convert = partial(onnx_runner.unless_it_just_failed, folder, partial(_convert, files))
    return OnnxTextTower(files, kept(folder, convert))


def _convert(files: ModelFiles) -> bytes:
    from pictier.stages.extract.pretrained.onnx_export import exported_without_weights
    from pictier.stages.extract.pretrained.towers import TextTower

    tower = TextTower(files)
    logging.getLogger("pictier").warning("Converting the model's text tower for the CPU, once.")
    try:
        with onnx_runner.raising_memory_error():
            expected = tower(_TRIAL_TEXTS)
        example = tower.inputs(_TRIAL_TEXTS[:1])
        # Its last call has set the padding in the definition.
        tokenizer = StoredTokenizer.of(json.loads(tower.tokenizer.backend_tokenizer.to_str()), list(example))
        graph = exported_without_weights(tower.network, "get_text_features", example, _mapped_weights(files))
        values = {"length": tower.length, "logit_scale": tower.logit_scale, **vars(tokenizer)}
        merges, converted = values.pop("merges"), io.BytesIO()
        np.savez(
            converted,
            graph=np.frombuffer(graph.SerializeToString(), np.uint8),
            values=np.frombuffer(json.dumps(values).encode(), np.uint8),
            merges=merges,
        )
        onnx_runner.check_agreement(OnnxTextTower(files, converted.getvalue())(_TRIAL_TEXTS), expected)
        return converted.getvalue()
    except Exception as error:  # the exporter's and the runtime's errors share no base class
        raise onnx_runner.explained(error) from error


def _mapped_weights(files: ModelFiles) -> dict[str, Array]:
    """The float32 ones, by name. The safetensors library would copy each into memory."""
    return {name: array for path in files.weights for name, array in _mapped(path).items()}


def _mapped(path: Path) -> dict[str, Array]:
    """Empty for a damaged file, which loading it with transformers then explains."""
    try:
        content = np.asarray(np.memmap(path, np.uint8, "r"))
        end = _HEADER_LENGTH + int.from_bytes(content[:_HEADER_LENGTH].tobytes(), "little")
        return {
            name: content[end:][slice(*tensor["data_offsets"])].view("<f4").reshape(tensor["shape"])
            for name, tensor in json.loads(content[_HEADER_LENGTH:end].tobytes()).items()
            if tensor.get("dtype") == "F32"
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}
