"""Code outside storage/ and migrations/ reaches a collection's databases only through named queries."""

import ast
import re
from pathlib import Path

import pytest

PIPELINE = Path(__file__).parents[4] / "pipeline"
SQL = re.compile(
    r"\b(SELECT|INSERT|UPDATE|DELETE|CREATE|PRAGMA|WHERE|ORDER BY|LIMIT|JOIN|EXISTS|(NOT|IS)?NULL)\b"
)
TAKES_SQL = {"execute", "executemany", "executescript"}
TAKES_SQL |= {"select", "select_entries", "count_where", "has_where"}


def lines_with_sql(source):
    def has_sql(node):
        if isinstance(node, ast.Call):
            return getattr(node.func, "attr", None) in TAKES_SQL or getattr(node.func, "id", None) == "Subset"
        return isinstance(node, ast.Constant) and isinstance(node.value, str) and SQL.search(node.value)

    return sorted({node.lineno for node in ast.walk(ast.parse(source)) if has_sql(node)})


@pytest.mark.parametrize(
    "source",
    ['x = f"WHERE id = {n}"', 'x = "slot NOTNULL"', 'files.count_where("picture = 3")', "db.execute(query)"],
)
def test_the_rule_sees_fragments_and_calls(source):
    assert lines_with_sql(source) == [1]


def test_no_sql_is_outside_storage_and_migrations():
    modules = [path for name in ("collection", "app", "commands") for path in (PIPELINE / name).rglob("*.py")]
    outside = [path for path in modules if path.parent.name not in ("storage", "migrations")]
    assert PIPELINE / "collection" / "api.py" in outside
    assert {path: lines for path in outside if (lines := lines_with_sql(path.read_text("utf-8")))} == {}
