"""One list names the stages, and all else about them follows from it."""

import json
import re
import sys
from types import ModuleType

import pytest

from ccd.backends.protocols import Batching, Identity
from ccd.core.errors import Rejection
from ccd.core.records import Check, PictureRequest
from ccd.core.stages import Stage
from ccd.engine.steps import Step
from ccd.pipeline import stages
from ccd.pipeline.stages import STAGES
from tests.support.projects import REPOSITORY, metadata_of, rows_of


def rejections_by_stage(result):
    return {row.stage: row.rejected for row in result.funnel if row.rejected}


@pytest.mark.slow
def test_the_models_rejections_are_counted_under_check(project, script):
    def refuse_red(request):
        if "red" in request.strategy.after:
            raise Rejection("too_different")

    script.hooks["check"] = refuse_red

    result = project.build()

    assert [row.stage for row in result.funnel] == list(STAGES.names[:-1])
    assert rejections_by_stage(result) == {"check": {"too_different": 9}}
    assert [row.passed for row in result.funnel] == [3, 3, 12, 12, 3, 3, 3, 3]


def test_the_check_is_put_off_and_redone_by_itself(project, script):
    project.build(until="screen")
    assert (script.count("edit"), script.count("check")) == (6, 0)
    first = project.build()
    script.calls.clear()

    assert project.build(redo="screen").model_calls == 0
    project.build(redo="check", only=rows_of(first)[1].id)
    assert [step for step, _ in script.calls] == ["check"]
    assert metadata_of(again := project.build(redo="check")) == metadata_of(first)
    assert again.model_calls == 6


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
def test_an_unknown_stage_is_refused_with_the_list(project, cli, dry_run):
    until, redo = (
        cli("build", project.root, option, "dedupe", *dry_run) for option in ("--until", "--redo")
    )

    assert (until.code, ", ".join(STAGES.names) in until.err) == (2, True)
    assert (redo.code, "acquire, screen, check, caption;" in redo.err) == (2, True)


@pytest.mark.parametrize("page", ["README.md", "docs/concepts.md"])
def test_the_manual_gives_the_stages_in_their_order(page):
    text = (REPOSITORY / page).read_text()
    line = next(line for line in text.splitlines() if re.search("propose.*acquire.*caption", line))

    assert [word for word in re.findall(r"\w+", line) if word in STAGES.names] == list(STAGES.names)


@pytest.fixture
def further_stage(monkeypatch):
    """A module and a line in the list, and nothing else."""
    module, asked = ModuleType("ccd.pipeline.safety"), []

    def look(request):
        asked.append(request)
        if len(asked) == 1:
            raise Rejection("unsafe")
        return Check(evidence="it is harmless")

    def judge(group, twin):
        group.slots.resolve(twin.key("safety"), PictureRequest(anchor=twin.twin.picture))
        return twin

    step = Step("safety", Identity(name="vlm", table="vlm"), Batching("vlm", 99), look)
    module.steps, module.judge = lambda backends: [step], judge
    module.finding = lambda anchor_id, step, slot: slot.read(Check).evidence
    monkeypatch.setitem(sys.modules, module.__name__, module)
    listed = list(STAGES)
    listed.insert(
        STAGES.names.index("dedup"), Stage("safety", "candidates", ("safety",), per_twin=True)
    )
    for name, value in vars(type(STAGES)(*listed)).items():
        monkeypatch.setattr(STAGES, name, value)
    stages.of_each_stage.cache_clear()
    yield asked
    stages.of_each_stage.cache_clear()


def test_a_stage_needs_only_its_module_and_its_line_in_the_list(project, further_stage, cli):
    project.build(until="check")
    forecast = json.loads(cli("build", project.root, "--dry-run", "--json").out)["forecast"]
    assert (further_stage, forecast["requests"]) == ([], 6)

    result = project.build()

    assert (result.twins, rejections_by_stage(result)) == (6, {"safety": {"unsafe": 1}})
    why = cli("why", project.root, rows_of(result)[1].id).out
    assert re.search(r"check: done.*\n.*safety: done. it is harmless\n.*unique: done", why)
    project.build(redo="safety")
    assert len(further_stage) == 7 + 6
