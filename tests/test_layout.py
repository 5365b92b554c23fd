"""The order of the layers is import-linter's to check, in `make lint`."""

import re
from collections import Counter
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
MODULES = [
    path
    for package in ("pipeline", "stages")
    for path in (REPOSITORY / package).rglob("*.py")
    if path.stem != "__init__"
]


def repeated(names):
    return {name for name, count in Counter(names).items() if count > 1}


def test_no_two_modules_or_public_classes_share_a_name():
    assert not repeated(path.stem for path in MODULES)
    classes = (re.findall(r"^class ([A-Z]\w*)", path.read_text(), re.MULTILINE) for path in MODULES)
    assert not repeated(name for names in classes for name in names)


def test_no_folder_has_more_than_about_a_dozen_modules():
    assert max(Counter(path.parent for path in MODULES).values()) <= 13
