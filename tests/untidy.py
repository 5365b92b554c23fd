"""A small data set with one fault of each kind."""

import shutil

import numpy as np
from edits import TWELVE, photograph
from PIL import Image, ImageFilter
from synthetic import draw


def write_untidy(root):
    """root/SPLIT/CLASS/NAME."""

    def save(picture, name, **options):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(root / name, **options)

    for kind, name in enumerate(["dots", "dashes"]):
        for seed in range(12):
            save(Image.fromarray(draw(kind, seed)), f"{'test' if seed < 3 else 'train'}/{name}/{seed}.png")
    save(Image.fromarray(draw(0, 50)), "train/dashes/misfiled.png")
    for seed in range(10):
        save(photograph(seed, (128, 96)), f"train/photos/{seed}.png")
    shutil.copy(root / "train/photos/0.png", root / "train/photos/0 again.png")
    save(TWELVE["grey"](photograph(0, (128, 96)), None), "train/photos/0 grey.jpg", quality=92)
    cropped = TWELVE["cropped to 90%"](photograph(1, (128, 96)), np.random.default_rng(0))
    save(TWELVE["mirrored"](cropped, None), "test/photos/leaked.jpg", quality=92)
    save(photograph(2, (128, 96)).resize((96, 72)), "train/dots/2 small.jpg", quality=92)
    frame = photograph(3, (128, 96))
    frame.paste(photograph(30, (22, 26)), (50, 36))
    save(frame, "train/photos/3 later.png")
    save(photograph(11, (128, 96)).filter(ImageFilter.GaussianBlur(4)), "train/photos/blurred.png")
    save(Image.new("RGB", (128, 96), "white"), "train/photos/blank.png")
    return root
