"""The manual points only at what exists."""

import re

import pytest

from tests.support.projects import REPOSITORY

PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "CHANGELOG.md",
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
    text = prose(REPOSITORY / "docs" / "architecture.md")
    paths = re.findall(r"`([\w/.]+(?:\.py|\.toml|/))`", text)

    assert "pipeline/group.py" in paths
    roots = (REPOSITORY / "ccd", REPOSITORY)
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []


def test_the_tree_in_the_readme_has_every_folder_of_the_package():
    tree = PAGES[0].read_text(encoding="utf-8").partition("## The tree")[2].split("```")[1]
    folders = {f"{path.name}/" for path in (REPOSITORY / "ccd").iterdir() if path.is_dir()}

    assert folders - {"__pycache__/"} <= set(tree.split())
