"""Fills a template into one HTML file that needs nothing else."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pictier.pipeline.report.text import amount, counted, decimal, printable


def render(template: str, **context: Any) -> str:
    environment = Environment(
        loader=PackageLoader("pictier.pipeline.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(amount=amount, counted=counted, decimal=decimal)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return printable(environment.get_template(template).render(context))


def image_uri(encoded: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(encoded).decode()}"
