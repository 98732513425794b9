import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time

import nbformat
import pytest

import ccd
from ccd.annotation.connection import OwnServer
from ccd.store.workspace import Workspace
from tests.support.examples import write_examples
from tests.support.label_studio import Account
from tests.support.photos import write_corpus
from tests.support.projects import REPOSITORY
from tests.support.qwen_servers import VlmServer
from tests.support.services import Background

pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def environment(tmp_path):
    """An empty environment that borrows this one's dependencies, but not its editable ccd."""
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    (site,) = (tmp_path / "venv").glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return tmp_path / "venv" / "bin"


def install(environment, source):
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    run(environment / "pip", "install", "--disable-pip-version-check", *offline, source)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, REPOSITORY)
    return next(folder.glob("*.whl"))


def test_an_editor_in_the_workspace_makes_twins_from_a_wheel(environment, wheel, tmp_path):
    install(environment, wheel)
    root, corpus = tmp_path / "workspace", write_corpus(tmp_path / "corpus", [1, 2])
    with VlmServer() as vlm:
        options = ("--corpus", corpus, "--vlm-url", f"{vlm.url}/v1")
        run(environment / "ccd", "init", root, *options, cwd=tmp_path)
        write_examples(root)
        text = (root / "ccd.toml").read_text()
        (root / "ccd.toml").write_text(
            text.replace('# editor = "pixel"', 'editor = "my_editors:blot"')
        )

        run(environment / "ccd", "build", root, cwd=tmp_path)

    twins = [row for row in ccd.load_release(root / "releases" / "1.0.0").rows if row.anchor_id]
    assert len({twin.anchor_id for twin in twins}) == 2
    assert {twin.provenance.made_by for twin in twins} == {"my_editors:blot"}


def shown_in(page):
    """Each command of a page's console blocks, with the lines that it is said to print."""
    blocks = re.findall(r"```console\n(.*?)```", (REPOSITORY / page).read_text(), re.S)
    steps = (step.splitlines() for step in f"\n{''.join(blocks)}".split("\n$ ")[1:])
    return {command: [line for line in lines if line != "..."] for command, *lines in steps}


def test_the_demo_and_the_tutorial_run_from_a_wheel_beside_clashing_names(
    environment, wheel, tmp_path
):
    install(environment, wheel)
    home = tmp_path / "home"
    for name in ("prompts.py", "data/__init__.py", "flows/__init__.py", "pipeline/__init__.py"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("raise SystemExit('a local module was imported')")

    printed = run(environment / "ccd", "demo", cwd=home)

    release = home / "ccd-demo" / "releases" / "1.0.0"
    assert f"Report: {release / 'report.html'}" in printed
    run(environment / "ccd", "verify", release, cwd=home)
    twins = [row for row in ccd.load_release(release).rows if row.anchor_id]
    assert len({twin.anchor_id for twin in twins}) >= 4
    assert {twin.strategy.operation for twin in twins} == {"recolour", "scenery", "mirror"}
    assert "0 model calls and no new release" in run(environment / "ccd", "demo", cwd=home)

    tutorial = shown_in("docs/tutorial.md")
    assert len(tutorial) > 5 and set() < shown_in("README.md").keys() <= tutorial.keys()
    path = {"PATH": f"{environment}:{os.environ['PATH']}", "COLUMNS": "100"}
    for command, lines in tutorial.items():
        printed = run(*shlex.split(command), cwd=home, env=os.environ | path).splitlines()
        assert [line for line in lines if line not in map(str.rstrip, printed)] == [], command
    review_as_the_tutorial_says(home)


def review_as_the_tutorial_says(home):
    page, root = (REPOSITORY / "docs/tutorial.md").read_text(), home / "bench"
    (settings,), (commands,) = (re.findall(f"```{k}\n(.*?)```", page, re.S) for k in ("toml", "sh"))
    text = (root / "ccd.toml").read_text()
    for heading, lines in re.findall(r"(?m)^(\[.*\]\n)(.*\n)", settings):
        there = text.replace(f"\n{heading}", f"\n{heading}{lines}")
        text = there if there != text else text + heading + lines
    (root / "ccd.toml").write_text(text)
    serve, invite, watch = (shlex.split(line, comments=True) for line in commands.splitlines())

    with Background(home / "serve.log", *serve) as server:
        server.wait_to_say("ready")
        link = run(sys.executable, "-m", *invite, cwd=home).strip()
        annotator = Account(OwnServer.load(Workspace(root)).url, "reader@example.org")
        assert annotator.sign_up(link)
        with Background(home / "watch.log", *watch) as build:
            (title,) = re.findall(r"the project \*\*(.*?)\*\*", page)
            judged, deadline = [], time.monotonic() + 600
            while build.process.poll() is None:
                tasks = [t for t in annotator.tasks(f"{title} - bench") if t["id"] not in judged]
                judged += [annotator.annotate(task)["task"] for task in tasks]
                time.sleep(1)
                assert time.monotonic() < deadline, build.output

    first, *_, last = map(ccd.load_release, sorted((root / "releases").glob("*.*.*")))
    assert build.process.returncode == 0 and len(first.pairs()) == 2
    assert {t.strategy.operation for _, t in last.pairs()} == {"recolour", "scenery", "mirror"}
    assert len(judged) >= len(last.pairs()) - 2


def test_the_example_notebook_runs_from_a_wheel(environment, wheel, tmp_path, monkeypatch):
    install(environment, wheel)
    notebook = nbformat.read(REPOSITORY / "examples/own_dataset.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell("ccd.__file__, len(release.pairs())"))
    nbformat.write(notebook, path := tmp_path / "example.ipynb")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    execute = "from nbclient.cli import main; main()"
    run(environment / "python", "-c", execute, "--inplace", path, cwd=tmp_path)

    outputs = [each for cell in nbformat.read(path, 4).cells for each in cell.get("outputs", ())]
    shown = [each["data"] for each in outputs if "data" in each]
    said = "".join(each.get("text", "") for each in outputs)
    package, pairs = ast.literal_eval(shown[-1]["text/plain"])
    assert package.startswith(str(environment.parent)) and pairs > 0
    assert sum(each.get("text/html", "").count("<img ") for each in shown) == 3 + pairs
    assert sum("image/png" in each for each in shown) == 1
    assert "3/3" in said and "RuntimeWarning" not in said


def test_a_git_url_installs_every_file_of_the_package(environment, tmp_path):
    clone = tmp_path / "clone"
    shutil.copytree(REPOSITORY / "ccd", clone / "ccd", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY / name, clone)
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *arguments)

    install(environment, f"git+{clone.as_uri()}")

    def files(root):
        return {p.relative_to(root) for p in root.rglob("*.*") if "__pycache__" not in p.parts}

    assert files(next(environment.parent.glob("lib/*/site-packages/ccd"))) == files(clone / "ccd")
    assert run(environment / "ccd", "--version", cwd=tmp_path).strip()
