"""The manual points only at what exists."""

import re
import shlex

import pytest
import typer.main

from ccd.cli.app import make_app
from make import commands_page, format_page
from tests.support.projects import REPOSITORY

APP = make_app()
PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "CHANGELOG.md",
    REPOSITORY / "CONTRIBUTING.md",
    *sorted((REPOSITORY / "docs").glob("*.md")),
]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / file).resolve() if file else page, part) for file, part in targets]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = [
        (file.name, part)
        for file, part in links(page)
        if not file.exists() or (part and part not in anchors(file))
    ]

    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {file for file, _ in links(PAGES[0])}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_tests_and_benchmarks_that_a_page_names_exist(page):
    text = page.read_text(encoding="utf-8")
    modules = re.findall(r"python -m ((?:benchmarks|tests)[\w.]*\w)", text)
    paths = [f"{name.replace('.', '/')}.py" for name in modules]
    paths += re.findall(r"`((?:tests|benchmarks|ccd)/[\w/.]*)`", text)

    assert [path for path in paths if not (REPOSITORY / path).exists()] == []


def test_every_path_in_the_architecture_exists():
    text = prose(REPOSITORY / "docs" / "architecture.md") + prose(REPOSITORY / "CONTRIBUTING.md")
    paths = re.findall(r"`([\w/.]+(?:\.py|\.toml|/))`", text)

    assert "pipeline/group.py" in paths
    roots = (REPOSITORY / "ccd", REPOSITORY)
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []


def test_the_tree_in_the_architecture_has_every_folder_of_the_package():
    tree = (REPOSITORY / "docs" / "architecture.md").read_text(encoding="utf-8").split("```")[1]
    folders = {f"{path.name}/" for path in (REPOSITORY / "ccd").iterdir() if path.is_dir()}

    assert folders - {"__pycache__/"} <= set(tree.split())


@pytest.mark.parametrize("writer", [commands_page, format_page])
def test_the_generated_pages_are_up_to_date(writer):
    assert writer.PAGE.read_text(encoding="utf-8") == writer.page(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_that_a_page_shows_exists(page):
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(encoding="utf-8"), re.S)
    for line in re.findall(r"(?m)^(?:\$ )?ccd (.*)", "".join(blocks).replace("\\\n", "")):
        command, words = typer.main.get_command(APP), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= known, line


def test_help_lists_every_command_with_its_whole_description(cli):
    groups = {(): typer.main.get_command(APP)}
    groups |= {(name,): groups[()].commands[name] for name in ("review", "serve")}
    for words, group in groups.items():
        shown = " ".join(cli(*words, "--help").out.split())
        assert [name for name, each in group.commands.items() if each.help not in shown] == []
