"""The user's own editors, models, search providers and checks, from the docs' examples on."""

import os
import subprocess
from pathlib import Path

import pytest
from PIL import Image

import ccd
from ccd.core.errors import InputError
from ccd.images.codec import encode_png
from ccd.pipeline.build import create_workspace
from tests.support import fakes, seeing
from tests.support.corpora import write
from tests.support.examples import settings_naming, write_examples
from tests.support.loopback import Response, Service
from tests.support.photos import photo, write_corpus
from tests.support.projects import Project, ccd_command, rows_of
from tests.support.qwen_servers import answer_to

pytestmark = pytest.mark.slow


@pytest.fixture
def project(project):
    write_examples(project.root)
    return project


def own(project, code, **tables):
    write(project.root / "own.py", code)
    project.configure(**tables)


def twins_of(result):
    return [row for row in rows_of(result) if row.anchor_id]


def manifest_of(result):
    return (Path(result.release) / "manifest.json").read_text()


def test_the_editor_is_credited_and_cached_until_its_version_changes(project, script, monkeypatch):
    project.configure(**settings_naming("my_editors"))

    first = project.build()

    assert [twin.provenance.made_by for twin in twins_of(first)] == ["my_editors:blot"] * 6
    assert "my_editors:blot" in manifest_of(first)
    assert project.build().model_calls == 0
    monkeypatch.setattr("my_editors.blot.version", 2)
    assert project.build().model_calls == 6


def test_a_class_is_made_once_and_only_when_it_is_needed(project):
    code = "from my_editors import blot\nclass Editor:\n made = []\n"
    code += " def __init__(self): self.made.append(1)\n def __call__(self, *a): return blot(*a)"
    own(project, code, backends={"editor": "own:Editor"})
    project.build(until="propose")
    from own import Editor

    assert Editor.made == []
    assert (project.build().twins, Editor.made) == (6, [1])


class OwnService(Service):
    """Its first reply breaks the schema."""

    def answer(self, request):
        asked = request.json
        urls = [f"data:,{image}" for image in asked["images"]]
        reply = answer_to(asked["schema"], urls, asked["prompt"], asked)
        return Response({"a": 1} if request is self.requests[0] else reply)


def test_the_model_is_asked_again_after_a_bad_reply_and_credited(project, monkeypatch, tmp_path):
    project.settings["backends"] = {"proposer": "fake", "editor": "fake"}
    project.configure(**settings_naming("my_vlm"))
    for anchor in tmp_path.glob("**/corpus/*.png"):
        seeing.teach("a plain thing", Image.open(anchor))
    with OwnService() as service:
        monkeypatch.setenv("MY_VLM_URL", service.url)
        result = project.build()

    credits = {(t.provenance.checked_by, t.provenance.captioned_by) for t in twins_of(result)}
    assert (result.twins, credits) == (6, {("my_vlm:ask", "my_vlm:ask")})
    first, *later = (request.json for request in service.requests)
    assert first in later
    assert any("a plain thing" in each["prompt"] for each in later)


def test_a_model_serves_the_other_recipe(world):
    code = "def ask(prompt, images, schema): return {'evidence': 'Seen.', 'confidence': 99}"
    own(world.project, code, vlm={"engine": "own:ask"})

    result = world.fill().build()

    assert ccd.load_release(result.release).entities and not world.vlm.requests
    assert "own:ask" in manifest_of(result)


def searching(project, script):
    script.hooks["propose"] = lambda r: [fakes.strategy("red", method="search")]
    project.configure(backends={"editor": "none"})


def test_the_search_provider_gives_files_with_their_credit(project, script):
    searching(project, script)
    write(project.root / "archive" / "red-car.png", encode_png(photo(77)))
    project.configure(backends={"search": settings_naming("my_search")["backends"]["search"][:1]})

    result = project.build()

    (twin,) = twins_of(result)
    assert (twin.origin, twin.licence, twin.creator) == ("search", "CC-BY-4.0", "Our archive")
    assert twin.provenance.made_by == "my_search:archive"
    assert str(project.root) not in twin.model_dump_json() + manifest_of(result)


def test_a_hit_is_downloaded_only_under_an_allowed_licence(project, script):
    searching(project, script)
    with Service() as host:
        host.answer = lambda request: Response(encode_png(photo(77)), 200, {"Content-Type": ""})
        hits = [{"url": f"{host.url}/a"}, {"url": f"{host.url}/b", "licence": "CC BY 4.0"}]
        tables = {"download": {"allow_private_addresses": True}}
        own(project, f"def find(query): return {hits}", backends={"search": ["own:find"]}, **tables)
        result = project.build()

    assert [twin.licence for twin in twins_of(result)] == ["CC-BY-4.0"]
    assert [request.path for request in host.requests] == ["/b"]


def test_an_edit_stands_in_when_the_provider_finds_nothing(project, script):
    searching(project, script)
    own(project, "def find(query): return []", backends={"search": ["own:find"], "editor": "fake"})

    assert [twin.origin for twin in twins_of(project.build())] == ["edit"] * 3


def test_a_new_check_rejects_by_its_reason_and_repeats_no_edit(project, script):
    def dark(request):
        if request.strategy.after == "a red thing":
            return Image.eval(photo(int(request.anchor_id, 16)), lambda value: value // 5)

    script.hooks["edit"] = dark
    project.configure(strategies={"edit_attempts": 1})
    assert project.build().twins == 6
    project.configure(**settings_naming("my_checks"))

    result = project.build()

    assert (result.twins, result.rejected, script.count("edit")) == (3, {"too_dark": 3}, 6)
    assert "my_checks:not_darker" in manifest_of(result)


def test_free_text_from_a_check_is_counted_under_one_reason(project):
    own(project, "def no(*seen): return f'Not {seen[3]}'", screen={"checks": ["own:no"]})

    assert project.build().rejected == {"screen_check": 18}


NAMED = [
    {"backends": {"editor": "own:f"}},
    {"backends": {"search": ["own:f"]}},
    {"backends": {"proposer": "vlm"}, "vlm": {"engine": "own:f"}},
    {"screen": {"checks": ["own:f"]}},
]


def use(project, script, code, tables):
    if "search" in tables.get("backends", ()):
        searching(project, script)
    own(project, code, **tables)


@pytest.mark.parametrize("tables", NAMED)
def test_one_that_raises_fails_its_item_and_why_has_the_traceback(
    project, script, cli, monkeypatch, tables
):
    monkeypatch.setenv("MY_TOKEN", "hunter2hunter2")
    code = "import os\ndef f(*given):\n raise OSError('refused\\n' + os.environ['MY_TOKEN'])"
    use(project, script, code, tables)

    result = project.build()

    assert result.failed and not result.release
    assert [held.detail for held in result.holdups] == ["own:f raised OSError: refused [secret]"]
    told = " ".join(cli("why", project.root, "1.png").out.split())
    assert "Traceback" in told and "line 3, in f" in told and "hunter2" not in told


@pytest.mark.parametrize("tables", NAMED)
@pytest.mark.parametrize("answer", ["7", "''", "[{'licence': 'CC0'}]", "{'a': {1}}"])
def test_nonsense_fails_its_item(project, script, tables, answer):
    use(project, script, f"def f(*given): return {answer}", tables)

    result = project.build()

    assert result.failed and not result.twins and result.holdups[0].detail.startswith("own:f")


@pytest.mark.parametrize("tables", NAMED)
@pytest.mark.parametrize(("code", "cause"), [("import absent", "absent"), ("f = 1", "function")])
def test_one_that_cannot_be_imported_is_a_settings_error(project, cli, tables, code, cause):
    own(project, code, **tables)
    for command in ("build", "doctor"):
        done = cli(command, project.root)
        assert done.code == 2 and "own:f" in done.err and cause in done.err

    project.workspace.config.unlink()
    with pytest.raises(InputError, match="own:f"):
        create_workspace(project.root, project.settings)
    assert not project.workspace.config.exists()


def test_doctor_calls_them(project, cli):
    code = "def find(query): return [{'file': 'a.png'}]"
    own(project, code, backends={"editor": "my_editors:blot", "search": ["own:find"]})
    project.configure(backends={"describer": "fake"})

    said = cli("doctor", project.root).out

    assert "my_editors:blot drew an image" in said and '1 hits for "cat"' in said


def test_a_release_that_is_extended_runs_no_code(project, tmp_path):
    project.configure(**settings_naming("my_editors"))
    project.configure(**settings_naming("my_checks"))
    release = Path(project.build().release)
    later = Project(tmp_path / "later", write_corpus(tmp_path / "more", [8]))
    later.configure(corpus={"extends": str(release)})
    for folder in (later.root, tmp_path / "more"):
        for name in ("my_editors.py", "my_checks.py"):
            write(folder / name, f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "my_editors:blot" in (release / "manifest.json").read_text()

    assert later.build().twins == 8
    assert not (tmp_path / "ran").exists()


ON_WORKERS = """
import os
from pathlib import Path

from my_editors import blot
from tests.support.qwen_servers import filled


def logging(kind, function):
    def logged(*given):
        Path(__file__).with_name(f"ran-{kind}-{os.getpid()}").touch()
        return function(*given)

    return logged


def reply(prompt, images, schema):
    answer = filled(schema, schema, (prompt, images[-1].tobytes().hex()[:99]))
    if planned := schema.get("$defs", {}).get("PlannedStrategy"):
        answer["strategies"] = [
            filled(planned, schema, 0) | {"method": "search", "aspect": "entity.type"}
        ]
    return answer


edit, ask = logging("edit", blot), logging("ask", reply)
find, check = logging("find", lambda query: []), logging("check", lambda *seen: None)
"""


def test_all_four_run_on_dask_workers(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    project.settings["backends"] = {"editor": "own:edit", "search": ["own:find"], "checker": "none"}
    tables = {"vlm": {"engine": "own:ask"}, "screen": {"checks": ["own:check"]}}
    own(project, ON_WORKERS, workers={"dask": 1}, **tables)

    builder = subprocess.Popen(ccd_command("build", project.root), cwd=project.root.parent)

    assert (builder.wait(600), ccd.status(project.root).twins) == (0, 3)
    ran = [file.name.split("-")[1:] for file in project.root.glob("ran-*")]
    assert sorted(kind for kind, _ in ran) == ["ask", "check", "edit", "find"]
    assert not {int(pid) for _, pid in ran} & {builder.pid, os.getpid()}


def test_a_price_counts_against_the_budget(project, script):
    code = """
from tests.support.fakes import patched
def f(image, *told): return patched(image, told)
f.price = 0.1
"""
    use(project, script, code, {"backends": {"editor": "own:f"}, "budget": {"dollars": 0.5}})

    result = project.build()

    assert (result.dollars_spent, result.twins) == (pytest.approx(0.1 * result.twins), 2)
    assert result.release and result.dollars_to_finish > 0.3


def test_one_can_reject_an_item_or_report_an_outage(project, script):
    code = """
import ccd
def picky(*given): raise ccd.Rejection("too_dark", "It is night.")
def down(*given): raise ccd.Unavailable("its server is off")
"""
    use(project, script, code, {"backends": {"editor": "own:down"}})
    *_, last = (project.build() for _ in range(4))
    assert (last.rejected, last.failed, last.waiting) == ({}, 0, 6)
    assert "own:down cannot be used: its server is off" in last.holdups[0].detail

    project.configure(backends={"editor": "own:picky"})
    assert project.build().rejected == {"too_dark": 18}
