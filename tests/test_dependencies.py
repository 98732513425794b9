"""What the package imports, it declares."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.utils import canonicalize_name

from tests.support.projects import REPOSITORY


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_a_declared_dependency():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    declared = {
        canonicalize_name(re.match(r"[\w.-]+", line)[0]) for line in project["dependencies"]
    }
    # The add-on runs in Label Studio's environment.
    sources = (path for path in REPOSITORY.glob("ccd/**/*.py") if "add_on" not in path.parts)
    imported = {name for path in sources for name in imports_of(path)}
    providers = packages_distributions()

    undeclared = {
        name
        for name in imported - sys.stdlib_module_names - {"ccd"}
        if declared.isdisjoint(map(canonicalize_name, providers.get(name, ())))
    }

    assert undeclared == set()
