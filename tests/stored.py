"""For tests of collections: makes images, and looks at what is saved."""

import json
import re
from pathlib import Path

from PIL import Image
from synthetic import draw

from pictier.pipeline.collection.transactions import Storage

GIST = ["descriptor@category=gist", "descriptor@object=gist"]


def save(path, kind, seed):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(draw(kind, seed)).save(path)
    return Path(path).absolute()


def kinds_by_category(collection):
    found = {}
    for path, category in collection.groups():
        found.setdefault(category, set()).add(Path(path).parent.name)
    return found


def settings_of(collection):
    return Storage(collection.path).read(lambda snapshot: snapshot.state.settings.to_json())


def labels_of(collection):
    return {member.path: member.label for member in collection.groups()}


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).iterdir())


def page_data(collection):
    """What its offline page holds."""
    collection.report("page.html")
    return json.loads(re.search(r'id="stored">(.*?)</script>', Path("page.html").read_text())[1])
