"""A saved model as an MLflow model, which `mlflow.pyfunc.load_model` and `mlflow models serve` run.

Each model's MLmodel file names this module as its loader, so its path is part of a stored format.
"""

import io
import os
import tempfile
import zipfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from pictier.pipeline.model.index_settings import IndexSettings
from pictier.pipeline.model.saved_model import ImageClassifier, read_model, write_model
from pictier.pipeline.runtime.environment import NO_TELEMETRY, without_telemetry
from pictier.pipeline.runtime.files import absolute, user_path
from pictier.stages.errors import PictierError
from pictier.stages.extract import Pretrained

_DATA = Path("data", "pictier")
_OUTPUTS = {"label": "string", "confidence": "double", "category": "long"}
_SOURCE_SUFFIXES = (".py", ".yaml", ".html", ".css", ".js")
_WHEEL_TAG = "py3-none-any"


def load_model(
    model: str | os.PathLike[str],
    *,
    runs_dir: str | Path = "runs",
    tracking_uri: str | None = None,
    config_dir: str | Path | None = None,
) -> ImageClassifier:
    """Load a model that `pictier model` has saved.

    Parameters
    ----------
    model : str or Path
        The model's folder, or an MLflow URI such as `models:/NAME/1`.
    runs_dir : str or Path
        The folder of the MLflow store in which a URI is looked up, if there is no `tracking_uri` and MLflow
        has not been given one either.
    tracking_uri : str, optional
        The MLflow store in which to look up a URI.
    config_dir : str or Path, optional
        The folder of any parts of your own that the model uses. The default is `PICTIER_CONFIG_DIR`.

    Returns
    -------
    ImageClassifier
        A fitted `TwoLevelClassifier`. Its `predict` takes one image or a list, as paths, bytes, PIL images or
        arrays, and returns their labels. Its `classify` also returns their confidences and categories.

    Raises
    ------
    PictierError
        If there is no such model, or it is damaged.

    Examples
    --------
    >>> from PIL import Image
    >>> model = pictier.load_model("my-model")
    >>> model.predict(["query.jpg", Image.open("photos/waves/000.jpg")]).tolist()
    ['dots', 'waves']
    """
    name = os.fspath(model)
    if user_path(name).exists() or ":/" not in name:
        return _read(absolute(name), name, config_dir)
    with tempfile.TemporaryDirectory() as scratch:
        with without_telemetry():
            folder = _download(name, scratch, absolute(runs_dir), tracking_uri)
        return _read(folder, name, config_dir)


def save_model(model: ImageClassifier, index: IndexSettings, folder: Path, about: dict[str, str]) -> None:
    """The folder appears whole or not at all. `about` becomes the model's metadata."""
    import mlflow.pyfunc
    import pandas as pd
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    from pictier.pipeline.tracking.connection import mlflow_call

    outputs = Schema([ColSpec(kind, name) for name, kind in _OUTPUTS.items()])
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch, mlflow_call():
        data, saved = Path(scratch, _DATA.name), Path(scratch, "model")
        write_model(model, index, data)
        wheel = f"wheels/pictier-{metadata.version('pictier')}-{_WHEEL_TAG}.whl"
        mlflow.pyfunc.save_model(
            saved,
            loader_module=__name__,
            data_path=str(data),
            signature=ModelSignature(Schema([ColSpec("binary", "image")]), outputs),
            input_example=pd.DataFrame({"image": [_example_image()]}),
            pip_requirements=[*_pinned_requirements(model), wheel],
            metadata=about,
        )
        _write_wheel(saved / wheel)
        saved.replace(folder)


class _PyfuncModel:
    def __init__(self, model: ImageClassifier) -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> Any:
        """`model_input` is a DataFrame whose `image` column holds the bytes of image files."""
        import pandas as pd
        from mlflow.exceptions import MlflowException

        images = list(model_input["image"])
        try:
            # Text would be taken for a path, and a request must never choose a file on the server.
            if wrong := [row for row, image in enumerate(images) if not isinstance(image, bytes | bytearray)]:
                raise PictierError(f"image {wrong[0]} must be the bytes of an image file.")
            columns = self.model.classify(images) if images else ([], [], [])
        except PictierError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return pd.DataFrame(dict(zip(_OUTPUTS, columns, strict=True)), model_input.index)


def _load_pyfunc(data_path: str) -> _PyfuncModel:
    """MLflow calls this by its name."""
    os.environ.update(NO_TELEMETRY)  # a served model sends nothing anywhere
    return _PyfuncModel(read_model(Path(data_path), None))


def _read(folder: Path, name: str, config_dir: str | Path | None) -> ImageClassifier:
    if not (folder / _DATA).is_dir():
        raise PictierError(f"There is no pictier model at {name}. Save one with pictier model.")
    return read_model(folder / _DATA, config_dir)


def _download(uri: str, scratch: str, runs_dir: Path, tracking_uri: str | None) -> Path:
    import mlflow

    from pictier.pipeline.tracking.connection import mlflow_call
    from pictier.pipeline.tracking.settings import environment_defaults
    from pictier.pipeline.tracking.store import Store

    store = None
    if tracking_uri or (not mlflow.is_tracking_uri_set() and uri.startswith(("models:/", "runs:/"))):
        store = Store(runs_dir, tracking_uri, create=False).uri
    # For a registered model, MLflow consults these and not its arguments.
    addresses = dict.fromkeys(("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"), store) if store else {}
    with mlflow_call(), environment_defaults(addresses):
        return Path(mlflow.artifacts.download_artifacts(uri, dst_path=scratch, tracking_uri=store))


def _example_image() -> bytes:
    """A drawn one, as a training image must not travel with the model."""
    y, x = np.mgrid[:64, :64]
    pixels = np.dstack([4 * x, 4 * y, 255 * ((x // 8 + y // 8) % 2)]).astype(np.uint8)
    PIL.Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def _pinned_requirements(model: ImageClassifier) -> list[str]:
    """The installed releases of pictier's dependencies, with those for pretrained models if it has one."""
    from packaging.requirements import Requirement
    from packaging.version import Version

    is_deep = any(
        isinstance(level.describer.descriptor.instance, Pretrained) for level in model.levels_.levels
    )
    extras = ("", "deep", "timm") if is_deep else ("",)
    pinned = []
    for requirement in map(Requirement, metadata.requires("pictier") or []):
        is_needed = not requirement.marker or any(requirement.marker.evaluate({"extra": e}) for e in extras)
        if is_needed and requirement.name != "pictier":
            with suppress(metadata.PackageNotFoundError):  # an extra that this model does without
                pinned.append(f"{requirement.name}=={Version(metadata.version(requirement.name)).public}")
    return pinned


def _write_wheel(path: Path) -> None:
    """Of the installed pictier. It is on no index, where its name might find a stranger's package."""
    distribution, record = (
        metadata.distribution("pictier"),
        f"pictier-{metadata.version('pictier')}.dist-info",
    )
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as wheel:
        root = Path(__file__).parents[2]
        inner = (file for package in ("conf", "pipeline", "stages") for file in (root / package).rglob("*"))
        sources = sorted(file for file in inner if file.suffix in _SOURCE_SUFFIXES)
        for file in [root / "__init__.py", root / "py.typed", *sources]:
            wheel.write(file, Path("pictier", file.relative_to(root)))
        for name in ("METADATA", "entry_points.txt"):
            wheel.writestr(f"{record}/{name}", distribution.read_text(name) or "")
        wheel.writestr(f"{record}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {_WHEEL_TAG}\n")
        names = [*wheel.namelist(), f"{record}/RECORD"]
        wheel.writestr(names[-1], "".join(f"{name},,\n" for name in names))
