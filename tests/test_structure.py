"""Rules of the package's layout that import-linter cannot check."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

import ccd

PACKAGE = Path(ccd.__file__).parent
STATEMENT = re.compile(r"\b(SELECT|INSERT|UPDATE|DELETE|CREATE|DROP|ALTER|PRAGMA|WHERE)\b")


@pytest.fixture(scope="module")
def nodes():
    return [
        (path, node)
        for path in (each.relative_to(PACKAGE) for each in PACKAGE.rglob("*.py"))
        for node in ast.walk(ast.parse((PACKAGE / path).read_bytes()))
        if isinstance(node, ast.ClassDef) or is_sql(node)
    ]


def is_sql(node):
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str) and STATEMENT.search(node.value)
    return isinstance(node, ast.Attribute) and node.attr in ("executemany", "run_many")


def test_sql_stands_only_in_the_store(nodes):
    with_sql = {path for path, node in nodes if is_sql(node)}

    assert Path("store/slots.py") in with_sql
    assert [path for path in with_sql if path.parts[0] != "store"] == []


def test_no_two_classes_share_a_name(nodes):
    places = defaultdict(list)
    for path, node in nodes:
        if isinstance(node, ast.ClassDef):
            places[node.name].append(str(path))

    assert places["Ledger"] == ["store/ledger.py"]
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
