"""A failure that is not the file's fault is told apart from damage, so that the file is tried again."""

import errno
import io
import subprocess
import sys

import imagecodecs
import PIL.Image
import pillow_heif
import pytest
import tifffile
from scenes import save, scene

from pictier.stages.extract import TemporarilyUnreadable, UnreadableImage, load_image
from pictier.stages.extract.loading.decoding import OpenFile
from pictier.stages.extract.loading.readers import webp

# Each try is a child of its own. It first takes all the memory that the imports left free inside the process,
# as that amount varies and may be enough for a whole picture.
UNDER_LIMITS = """
import contextlib, os, resource, sys
from pathlib import Path
import imagecodecs, pillow_heif, tifffile
from pictier.stages.extract import load_image

for path in sorted(Path(sys.argv[1]).iterdir()):
    for megabytes in (2, 5, 8, 12, 16):
        if not os.fork():
            used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            hard = resource.getrlimit(resource.RLIMIT_AS)[1]
            resource.setrlimit(resource.RLIMIT_AS, (used, hard))
            taken = []
            with contextlib.suppress(MemoryError):
                while True:
                    taken.append(bytearray(1 << 18))
            resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), hard))
            try:
                load_image(path)
            except Exception as error:
                print(path.name, type(error).__name__, flush=True)
            os._exit(0)
        os.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on the address space")
@pytest.mark.slow
def test_no_decoder_that_is_short_of_memory_blames_the_file(tmp_path):
    picture = PIL.Image.linear_gradient("L").resize((1100, 1100)).convert("RGB")
    pixels = load_image(save(tmp_path / "a.png", picture))
    picture.save(tmp_path / "a.jpg", progressive=True)
    picture.save(tmp_path / "a.webp", method=0)
    picture.save(tmp_path / "a.avif", speed=10)
    pillow_heif.from_pillow(picture).save(tmp_path / "a.heic", enc_params={"preset": "ultrafast"})
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(pixels, effort=1))
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(pixels))
    tifffile.imwrite(tmp_path / "a.tif", pixels, compression="webp", rowsperstrip=len(pixels))
    printed = subprocess.check_output([sys.executable, "-c", UNDER_LIMITS, tmp_path], text=True)
    assert set(printed.splitlines()) == {f"{path.name} TemporarilyUnreadable" for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (MemoryError(), "not enough memory"),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), "not enough memory"),
        (RuntimeError("Pixel allocation failed: Out of memory"), "not enough memory"),
        (RuntimeError("Memory allocation error: Unspecified: Allocating 4015 bytes failed"), "not enough"),
        (RuntimeError("lzma_code returned LZMA_MEM_ERROR"), "not enough memory"),
        (OSError(errno.EIO, "Input/output error"), "Input/output error"),
        (OSError(errno.EMFILE, "Too many open files"), "Too many open files"),
        (ImportError("failed to map segment from shared object"), "decoder can't be loaded"),
    ],
)
def test_a_passing_cause_is_named_even_if_it_has_passed(tmp_path, monkeypatch, error, reason):
    def fail(_):
        raise error

    monkeypatch.setattr(imagecodecs, "png_decode", fail)
    with pytest.raises(TemporarilyUnreadable, match=reason):
        load_image(save(tmp_path / "a.png", scene()))


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "tif", "avif", "jp2", "gif"])
def test_a_drive_that_fails_part_way_is_passing_and_a_cut_file_is_not(tmp_path, suffix):
    path = save(tmp_path / f"a.{suffix}", scene())
    data = path.read_bytes()

    class Failing(io.RawIOBase):
        def __init__(self):
            self.content = io.BytesIO(data)
            self.seek, self.tell = self.content.seek, self.content.tell

        def readinto(self, buffer):
            count = self.content.readinto(buffer)
            if self.tell() > len(data) // 2:
                raise OSError(errno.EIO, "Input/output error")
            return count

    with pytest.raises(TemporarilyUnreadable, match="Input/output error"):
        load_image(OpenFile(path, Failing()))
    path.write_bytes(data[: len(data) // 2])
    with pytest.raises(UnreadableImage) as caught:
        load_image(path)
    assert caught.type is UnreadableImage


@pytest.mark.parametrize("options", [{}, {"lossless": True}, {"exif": b"Exif\0\0II*\0\x08\0\0\0\0\0"}])
def test_a_webps_size_is_known_before_anything_is_allocated(options):
    file = io.BytesIO()
    PIL.Image.new("RGB", (1031, 517)).save(file, "WEBP", **options)
    assert webp._size(file.getvalue()) == (1031, 517)
