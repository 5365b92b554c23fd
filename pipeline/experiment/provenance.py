"""Where a result comes from, beside its settings: the command, the code and the libraries."""

import importlib.metadata
import json
import platform
import subprocess
from functools import cache
from pathlib import Path

from pictier.pipeline.runtime.hashing import fingerprint

COMMAND_TAG = "pictier.command"
WORKING_FOLDER_TAG = "pictier.working_folder"
CODE_TAG = "pictier.code"
COMMIT_TAG = "pictier.commit"
VERSION_PREFIX = "version."

_PACKAGES = """
    pictier numpy numba scipy scikit-learn pillow pillow-heif imagecodecs tifffile
    opencv-contrib-python-headless faiss-cpu mlflow torch transformers timm onnxruntime
""".split()  # noqa: SIM905
_ROOTS = [Path(__file__).resolve().parents[2] / package for package in ("pipeline", "stages")]
_SCORELESS = tuple(f"pipeline/{folder}" for folder in ("app", "collection", "commands", "report", "tracking"))


def provenance_tags(command: str) -> dict[str, str]:
    """MLflow's own commit is that of the working folder, if that is in a repository, or else pictier's."""
    own = _commit(clone) if ((clone := _ROOTS[0].parent) / ".git").exists() else ""
    tags = {
        COMMAND_TAG: command,
        WORKING_FOLDER_TAG: str(Path.cwd()),
        "mlflow.source.git.commit": _commit(Path.cwd()) or own,
        COMMIT_TAG: own,
        CODE_TAG: json.dumps(_code_digests()),
        **{VERSION_PREFIX + name: version for name, version in _versions().items()},
    }
    return {name: value for name, value in tags.items() if value}


def _commit(folder: Path) -> str:
    try:
        found = subprocess.run(["git", "rev-parse", "--verify", "HEAD"], cwd=folder, capture_output=True)
    except OSError:  # there is no git
        return ""
    return found.stdout.decode().strip()


@cache
def _code_digests() -> dict[str, str]:
    """By folder. Unlike a commit, they also show edits, and an install has them."""
    sources: dict[str, list[str]] = {}
    for root in _ROOTS:
        for path in sorted(root.rglob("*.py")):
            folder = "/".join(path.parent.relative_to(root.parent).parts[:2])
            sources.setdefault(folder, []).append(path.read_text("utf-8"))
    return {folder: fingerprint(texts)[:8] for folder, texts in sources.items() if folder not in _SCORELESS}


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        for package in importlib.metadata.distributions(name=name):
            versions.setdefault(name, package.version)
    return versions
