"""The stages of the method, in order. Each is the module or package of its name, beside this one.

To add one, write its module and list it here. The module may have `steps(backends)`, for what
workers run; `judge(group, twin)`, if it comes between the screen and the captions; and
`finding(anchor_id, step, slot)`, for `ccd why`.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from ccd.core.stages import INGEST, RELEASE, Stage, Stages

STAGES = Stages(
    Stage(INGEST, "corpus images", ("download", "anchor")),
    Stage(
        "propose",
        "anchors",
        ("describe", "survey", "propose", "review strategies", "plan verdict"),
        last_steps=("propose",),
    ),
    Stage(
        "acquire",
        "candidates",
        ("search", "hit", "edit", "fetch"),
        last_steps=("edit", "fetch"),
        per_twin=True,
    ),
    Stage("screen", "candidates", ("licence", "screen"), per_twin=True),
    Stage("check", "candidates", ("trial", "check"), per_twin=True),
    Stage("dedup", "candidates", ("retraction", "unique"), per_twin=True, asks=False),
    Stage(
        "review",
        "candidates",
        ("review twins", "verdict", "drop", "fix", "accepted"),
        per_twin=True,
        asks=False,
    ),
    Stage("caption", "twins", ("caption round", "caption", "review captions", "captioned")),
    Stage(RELEASE, asks=False),
)


@cache
def of_each_stage(function: str) -> dict[str, Callable[..., Any]]:
    """By stage, where its module has one. They are imported late, which keeps `status` quick."""
    modules = {name: import_module(f"ccd.pipeline.{name}") for name in STAGES.names}
    return {name: vars(each)[function] for name, each in modules.items() if function in vars(each)}
