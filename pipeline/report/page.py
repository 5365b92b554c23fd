"""Fills a template into one HTML file that needs nothing else."""

import base64
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from pictier.pipeline.report.text import amount, decimal, distance
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import encodable

COLOURS = (
    *("#3b7ddd", "#ee8a1d", "#2fa866", "#e0484d", "#9467d8", "#1db5c4", "#e668b3"),
    *("#b5b021", "#a2683f", "#5257b8", "#86b9f2", "#f5c04a", "#8fd071", "#f59a8c"),
    *("#c6a5ee", "#15807a", "#a8326e", "#6b7a1e", "#d1a983", "#56758f"),
)


def render(template: str, *packages: str, **context: Any) -> str:
    """Looks in the `templates` folder of each of the `packages`, and then in this one's."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, "pictier.pipeline.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(amount=amount, counted=counted, decimal=decimal, distance=distance)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return encodable(environment.get_template(template).render(context, colours=COLOURS))


def image_uri(encoded: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(encoded).decode()}"
