"""Ways in which people edit a picture, and made-up screenshots. Each edit takes and gives a Pillow image."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

_WORDS = (
    "summer",
    "harbour",
    "morning",
    "ticket",
    "window",
    "market",
    "yellow",
    "report",
    "garden",
    "travel",
)


def words(random, count):
    return " ".join(random.choice(_WORDS, count))


def saved(picture, quality=90, format="JPEG"):
    picture.save(encoded := io.BytesIO(), format, quality=quality)
    return Image.open(encoded).convert("RGB")


def cropped(picture, share, random):
    width, height = (round(share * side) for side in picture.size)
    left, top = (
        int(random.integers(whole - part + 1))
        for whole, part in zip(picture.size, (width, height), strict=True)
    )
    return picture.crop((left, top, left + width, top + height))


def captioned(picture, random):
    """A bar over the bottom or the top, or added below."""
    (width, height), style = picture.size, random.integers(3)
    bar, (paper, ink) = (
        round(0.15 * height),
        [("black", "white"), ("white", "black")][int(random.integers(4) == 0)],
    )
    picture = ImageOps.expand(picture, (0, 0, 0, bar * (style == 2)))
    top, pen = 0 if style == 1 else picture.height - bar, ImageDraw.Draw(picture)
    pen.rectangle((0, top, width, top + bar), paper)
    pen.text((width // 20, top + bar / 2), words(random, 2), ink, anchor="lm", font_size=max(6, 0.6 * bar))
    return picture


def watermarked(picture, random):
    layer, (width, height) = Image.new("RGBA", picture.size), picture.size
    place, anchor = [((width / 2, height / 2), "mm"), ((0.97 * width, 0.97 * height), "rd")][
        random.integers(2)
    ]
    ink = (255, 255, 255, int(random.integers(110, 256)))
    ImageDraw.Draw(layer).text(place, f"(c) {words(random, 1)}", ink, anchor=anchor, font_size=width / 10)
    return Image.alpha_composite(picture.convert("RGBA"), layer).convert("RGB")


def tinted(picture, random):
    return Image.fromarray(
        (np.asarray(picture) * random.permutation([0.8, 1, 1.15])).clip(0, 255).astype(np.uint8)
    )


TWELVE = {
    "half size": lambda picture, _: picture.resize((picture.width // 2, picture.height // 2)),
    "JPEG quality 20": lambda picture, _: saved(picture, 20),
    "squashed": lambda picture, _: picture.resize((round(0.7 * picture.width), picture.height)),
    "brighter": lambda picture, _: ImageEnhance.Brightness(picture).enhance(1.35),
    "grey": lambda picture, _: picture.convert("L").convert("RGB"),
    "a caption bar": captioned,
    "black borders": lambda picture, _: ImageOps.expand(picture, (picture.width // 10, picture.height // 8)),
    "mirrored": lambda picture, _: ImageOps.mirror(picture),
    "turned 90°": lambda picture, _: picture.transpose(Image.Transpose.ROTATE_90),
    "tilted 8°": lambda picture, _: picture.rotate(8, Image.Resampling.BICUBIC),
    "cropped to 90%": lambda picture, random: cropped(picture, 0.9, random),
    "cropped to 60%": lambda picture, random: cropped(picture, 0.6, random),
}
EDITS = TWELVE | {"a watermark": watermarked, "tinted": tinted}
# These can't be told from an object that has appeared or from another colour, so they make variants.
ALTERING = {"brighter", "grey", "a caption bar", "a watermark", "tinted"}


def scaled(picture, factor, method=Image.Resampling.LANCZOS):
    return picture.resize([max(1, round(factor * side)) for side in picture.size], method)


def _any_scale(picture, random):
    return scaled(picture, random.uniform(0.3, 0.9), Image.Resampling(random.integers(6)))


# Nothing differs but what resizing and compression change.
RESAVES = {
    "JPEG quality 50 to 95": lambda picture, random: saved(picture, int(random.integers(50, 96))),
    "JPEG quality 15 to 40": lambda picture, random: saved(picture, int(random.integers(15, 41))),
    "WebP quality 20 to 90": lambda picture, random: saved(picture, int(random.integers(20, 91)), "WEBP"),
    "resized": _any_scale,
    "resized, as JPEG": lambda picture, random: saved(
        _any_scale(picture, random), int(random.integers(50, 96))
    ),
    "64 pixels, as JPEG": lambda picture, _: saved(scaled(picture, 64 / max(picture.size)), 75),
    "enlarged, as JPEG": lambda picture, random: saved(scaled(picture, random.uniform(1.2, 2))),
}


def _repainted(picture, mask, repaint):
    pixels, share = np.asarray(picture).astype(float), np.asarray(mask)[..., None] / 255
    return Image.fromarray(np.rint(pixels + share * (repaint(pixels) - pixels)).clip(0, 255).astype(np.uint8))


def scratched(picture, random):
    """A line 1 or 2 pixels wide, 30 to 60 levels off, and 10 to 30% of the shorter side long."""
    centre, angle = random.uniform(0.15, 0.85, 2) * picture.size, random.uniform(0, np.pi)
    half = random.uniform(0.05, 0.15) * min(picture.size) * np.array([np.cos(angle), np.sin(angle)])
    mask = Image.new("L", picture.size)
    ImageDraw.Draw(mask).line([*(centre - half), *(centre + half)], 255, int(random.integers(1, 3)))
    is_light = np.asarray(picture)[np.asarray(mask) > 0].mean() > 128
    return _repainted(picture, mask, lambda pixels: pixels + random.uniform(30, 60) * (-1 if is_light else 1))


def _visibly(change, picture, random, least_levels):
    """Draws again until the part that it gives differs by that much on average, in some channel."""
    for _ in range(2000):
        mask, repaint = change(picture, random)
        changed = _repainted(picture, mask, repaint)
        difference = np.abs(np.asarray(changed).astype(int) - picture).max(axis=2)
        if difference[np.asarray(mask) > 0].mean() >= least_levels:
            break
    return changed


def _oval(picture, random, least, most):
    centre = random.uniform(0.1, 0.9, 2) * picture.size
    half = (random.uniform(least, most, 2) * min(picture.size)).clip(5) / 2
    mask = Image.new("L", picture.size)
    ImageDraw.Draw(mask).ellipse([*(centre - half), *(centre + half)], 255)
    return mask


def with_object(picture, random):
    """A piece from elsewhere in the picture, 2 to 6% of the shorter side across."""

    def change(picture, random):
        shift = random.integers(picture.size[::-1])
        return _oval(picture, random, 0.02, 0.06), lambda pixels: np.roll(pixels, shift, (0, 1))

    return _visibly(change, picture, random, 30)


def _other_hue(random):
    """At the same brightness, which is the hard case."""
    step = random.normal(size=3)
    step -= step @ [0.299, 0.587, 0.114]
    return lambda pixels: pixels + 25 * step / np.abs(step).max()


def with_recoloured_part(picture, random):
    return _visibly(lambda p, r: (_oval(p, r, 0.1, 0.4), _other_hue(r)), picture, random, 15)


def recoloured(picture, random):
    """Its channels change places, as on a product in another colour. A grey picture gets a hue."""
    swapped = np.roll(picture, random.integers(1, 3), axis=2)
    if np.percentile(np.abs(swapped.astype(int) - picture).max(axis=2), 95) >= 20:
        return Image.fromarray(swapped)
    return _repainted(picture, Image.new("L", picture.size, 255), _other_hue(random))


# The same scene, with something that differs.
CHANGES = {
    "a thin line": scratched,
    "a small object": with_object,
    "a part's colour": with_recoloured_part,
    "the whole colour": recoloured,
}
AFTERWARDS = {
    "as it is": lambda picture: picture,
    "JPEG quality 90": saved,
    "JPEG quality 75": lambda picture: saved(picture, 75),
    "WebP quality 75": lambda picture: saved(picture, 75, "WEBP"),
    "resized to 75%": lambda picture: scaled(picture, 0.75),
    "resized to 75%, as JPEG": lambda picture: saved(scaled(picture, 0.75), 85),
}


def screenshot(seed, size=(640, 400)):
    """One program's window. Of ten seeds in a row, each shows what the first does but for a few lines."""
    shared, own = np.random.default_rng([seed // 10, 0]), np.random.default_rng([seed, 1])
    paper, ink = [("white", "black"), ("#202124", "#e8eaed")][seed // 10 % 2]
    picture = Image.new("RGB", size, paper)
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, 0, size[0], 36), "#2563c9")
    pen.text((12, 9), "Inbox", "white", font_size=16)
    pen.rectangle((0, 37, 130, size[1]), "#8a93a3")
    tops = range(50, size[1] - 20, 22)
    differing = own.choice(len(tops), own.integers(1, 5), replace=False)
    for line, top in enumerate(tops):
        pen.text((12, top), _WORDS[line % len(_WORDS)], "black", font_size=13)
        text = words(shared, shared.integers(3, 9))
        pen.text((146, top), f"{seed} {words(own, 5)}" if line in differing else text, ink, font_size=13)
    return picture


def photograph(seed, size=(256, 192)):
    """Shaded shapes over each other, with about a photo's detail."""
    random, large = np.random.default_rng([seed, 2]), (2 * size[0], 2 * size[1])
    picture = Image.fromarray(random.integers(40, 220, (4, 4, 3), np.uint8)).resize(large)
    pen = ImageDraw.Draw(picture, "RGBA")
    for radius in np.sort(large[0] / 80 / random.uniform(0.02, 1, 160) ** 0.7)[::-1]:
        corners = random.uniform(0, large) + random.normal(0, radius, (4, 2))
        colour = (random.integers(30, 200) + random.integers(-30, 30, 3)).tolist()
        pen.polygon(list(map(tuple, corners)), (*colour, 200))
    shading = Image.fromarray(random.integers(170, 256, (24, 32), np.uint8)).resize(large)
    shaded = np.asarray(picture) * (np.asarray(shading)[..., None] / 230)
    return Image.fromarray(shaded.clip(0, 255).astype(np.uint8)).resize(size)
