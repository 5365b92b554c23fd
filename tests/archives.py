"""A folder of images packed in each way that pictier reads, by the libraries that people pack them with."""

import random
import shutil
from pathlib import Path

from pictier.pipeline.runtime import filesystem

KINDS = ("zip", "tar.gz", "shards", "parquet")


def as_in_a_new_process():
    """Only the cache on disk is left."""
    filesystem.refresh()
    filesystem.streams.release()
    filesystem.archives.release()


def images_in(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def pack(folder: Path, kind: str, out: Path, shards: int = 3) -> Path:
    """Packs a folder of class folders under `out`, and returns the archive or the folder of shards."""
    out.mkdir(parents=True, exist_ok=True)
    if kind in ("zip", "tar", "tar.gz", "tar.bz2", "tar.xz"):
        form = "".join(reversed(kind.split("."))).replace("bz2", "bz")
        return Path(shutil.make_archive(str(out / folder.name), form, folder.parent, folder.name))
    files = images_in(folder)
    names = random.Random(0).sample(list(files), len(files))  # shards are shuffled for training
    (out := out / kind).mkdir()
    write = write_parquet if kind == "parquet" else write_shard
    classes = sorted({name.partition("/")[0] for name in names})
    for number in range(shards):
        own = {name: files[name] for name in names[number::shards]}
        stem = f"data-{number:05d}-of-{shards:05d}.parquet" if kind == "parquet" else f"set-{number:06d}.tar"
        write(out / stem, own, classes)
    return out


def write_shard(path: Path, files: dict[str, Path], _classes: list[str]) -> None:
    import webdataset

    with path.open("wb") as file, webdataset.TarWriter(file) as writer:
        for name, image in files.items():
            key, _, suffix = name.rpartition(".")
            writer.write({"__key__": key, suffix: image.read_bytes(), "txt": name.partition("/")[0]})


def write_parquet(path: Path, files: dict[str, Path], classes: list[str]) -> None:
    import datasets

    datasets.disable_progress_bars()
    columns = {
        "image": [{"bytes": image.read_bytes(), "path": name} for name, image in files.items()],
        "label": [name.partition("/")[0] for name in files],
    }
    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=classes)})
    datasets.Dataset.from_dict(columns, features).to_parquet(path)
