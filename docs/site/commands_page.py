"""A MkDocs hook that adds each command's own help to the end of reference/commands.md."""

import inspect
import re

import click

from pictier.pipeline.commands.cli import app


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "reference/commands.md":
        return markdown
    top = click.Context(app, info_name="pictier", **app.context_settings)
    contexts = [click.Context(command, top, name) for name, command in app.commands.items()]
    overview = [
        (f"[`{each.info_name}`](#pictier-{each.info_name})", each.command.get_short_help_str(limit=200))
        for each in contexts
    ]
    return "\n\n".join([markdown, _table("command", overview), *map(_section, contexts)])


def _section(context):
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    # Click keeps the lines of a paragraph that starts with \b.
    paragraphs = [
        f"```text{text[1:]}\n```" if text.startswith("\b") else text
        for text in inspect.cleandoc(command.help).split("\n\n")
    ]
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = [(f"<code>{_escaped(name)}</code>", _escaped(meaning)) for name, meaning in records]
    table = _table("argument or option", rows) if rows else ""
    return "\n\n".join([f"## {context.command_path}", f"```text\n{usage}\n```", *paragraphs, table])


def _table(heading, rows):
    return "\n".join([f"| {heading} | meaning |", "|---|---|", *(f"| {a} | {b} |" for a, b in rows)])


def _escaped(text):
    return re.sub(r"[<>&|*\[]", lambda sign: f"&#{ord(sign[0])};", text)
