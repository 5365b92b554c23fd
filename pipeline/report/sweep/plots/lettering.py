"""Names in figures, in any script: an installed font that has their letters, or else a number and a key."""

from collections.abc import Iterable
from contextlib import suppress

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

from pictier.pipeline.runtime.console import printable

_BUNDLED = "DejaVu Sans"
_ONLY_BOXES = "Last Resort"


class Lettering:
    def __init__(self, names: Iterable[str]) -> None:
        self.families = [_BUNDLED]
        self.key: dict[str, str] = {}  # from a name to what stands for it
        self._letters = _letters_of(_BUNDLED)
        missing = set(printable("".join(names))) - self._letters
        regular = {font.name for font in fontManager.ttflist if font.weight == 400 and font.style == "normal"}
        for family in sorted(regular, key=lambda name: ("Sans" not in name, name)):
            if missing and not family.startswith(_ONLY_BOXES) and missing & (letters := _letters_of(family)):
                self.families.append(family)
                self._letters |= letters
                missing -= letters

    def drawable(self, name: str) -> str:
        return name if self._letters.issuperset(name) else self.number(name)

    def number(self, name: str) -> str:
        return self.key.setdefault(name, f"#{len(self.key) + 1}")


def _letters_of(family: str) -> set[str]:
    with suppress(OSError, RuntimeError, ValueError):  # a font that is gone, or that FreeType can't scale
        return set(
            map(
                chr,
                get_font(findfont(FontProperties(family=[family]), fallback_to_default=False)).get_charmap(),
            )
        )
    return set()
