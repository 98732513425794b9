"""Writes the stored workspace and release of the current formats. Old ones are never rewritten.

python -m tests.support.make_fixtures twins tests/fixtures/format-N
python -m tests.support.make_fixtures hosted tests/fixtures/hosted-N
python -m tests.support.make_fixtures reviewed tests/fixtures/reviewed-N
python -m tests.support.make_fixtures mmir tests/fixtures/mmir-format-N
"""

import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

from ccd.core.progress import Progress
from ccd.maintenance.gc import collect_garbage
from ccd.pipeline.additions import add_table
from ccd.pipeline.amendments import drop_twins, fix_caption
from ccd.pipeline.retract import TwinTakedown
from tests.support import fakes
from tests.support.faults import build_with_people
from tests.support.label_studio import choice, text
from tests.support.mmir import Onlooker, World
from tests.support.photos import photo, photo_row, write_rows
from tests.support.projects import Project, rows_of
from tests.support.providers import KEY, Bookkeeper, is_caption_check
from tests.support.qwen_servers import refusal
from tests.support.verdicts import approve_all, give, waiting

SETTINGS = {
    "screen": {"min_side": 32},
    "review": {
        "tool": "label-studio",
        "strategies": {"share": 1.0, "people": 1},
        "twins": {"share": 1.0, "people": 1},
        "captions": {"share": 1.0, "people": 1},
    },
}


def write_small_corpus(project, seeds):
    (corpus := project.root / "corpus").mkdir(exist_ok=True)
    for seed in seeds:
        if not (corpus / f"{seed}.png").exists():
            photo(seed, (48, 36)).save(corpus / f"{seed}.png")
    write_rows(corpus, [photo_row(corpus, seed) for seed in seeds])


def twins(scratch):
    fakes.register()
    project = Project(scratch / "workspace", "corpus", **SETTINGS)
    write_small_corpus(project, (1, 2, 3))
    build_with_people(project)
    TwinTakedown.retract(project.workspace, "3.png", "An example of a takedown.")
    build_with_people(project)
    shutil.rmtree(project.workspace.releases / "1.0.0")
    return project


def hosted(scratch):
    """Photos 1 and 2 are released, and 3 has left the corpus. The rest are half finished.

    One twin took two edits, and the first has been freed. Photo 4 has captions that are not yet
    checked. Photo 5 has an edit that is paid for and not fetched, and edits made ahead. Photo 6
    has a plan that is only in a receipt.
    """
    os.environ.update(CCD_VLM_API_KEY=KEY, CCD_EDIT_API_KEY=KEY)
    with Bookkeeper() as provider, patch("ccd.core.retry.FIRST_PAUSE_SECONDS", 0.002):
        tables = {"profile": "hosted", "backends": {"search": []}, "screen": {"min_side": 32}}
        project = Project(scratch / "workspace", "corpus", tables, **provider.settings)
        project.configure(
            strategies={"per_anchor": 2, "aspect_targets": {"entity.emotion": 0.2}},
            edit={"concurrency": 1},
        )
        provider.checks_to_fail = 1
        for seeds in ([1], [1, 2, 3], [1, 2]):
            write_small_corpus(project, seeds)
            project.build()
            if seeds == [1]:
                collect_garbage(project.workspace, Progress(), paid=True)
        for name in ("1.0.0", "1.1.0"):
            shutil.rmtree(project.workspace.releases / name)

        def fails(request):
            if "/files/" in request.path:
                return request.path.endswith(list(provider.files)[fetched])
            return is_caption_check(request)

        write_small_corpus(project, [1, 2, 4])
        provider.intercept = lambda r: is_caption_check(r) and refusal(503, "Busy.")
        project.build()
        write_small_corpus(project, [1, 2, 4, 5])
        project.configure(edit={"attempts_ahead": 2})
        fetched = len(provider.files)
        provider.intercept = lambda request: fails(request) and refusal(503, "Busy.")
        project.build()
        write_small_corpus(project, [1, 2, 4, 5, 6])
        with suppress(ZeroDivisionError), patch("ccd.store.cache.Spend.add", lambda *_: 1 / 0):
            project.build(until="propose")
    return project


def reviewed(scratch):
    """Photos 1 to 3 are released, with a rewording, a fix, a drop and an added twin.

    Photo 4 waits for people: one of its twins has a verdict, and the other has none.
    """
    fakes.register()
    project = Project(scratch / "workspace", "corpus", **SETTINGS)
    write_small_corpus(project, (1, 2, 3))
    fakes.patched(photo(1, (48, 36)), "added").save(scratch / "added.png")
    (scratch / "added.csv").write_text(
        "anchor,image,aspect,instruction,made_by,caption_1,caption_2\n"
        "1.png,added.png,entity.type,Add a mark.,a paint program,A marked thing.,It has a mark.\n"
    )
    project.build()
    add_table(project.workspace, scratch / "added.csv", None, Progress())
    approve_all(project, "strategies")
    give(project, waiting(project, "twins")[0], "ann", choice("verdict", "Poor quality"))
    project.build()
    approve_all(project, "twins")
    for task in waiting(project, "captions"):
        give(project, task, "ann", text("caption_0_0", f"Reworded: {task.originals[0]}"))
    rows = [row for row in rows_of(project.build()) if row.anchor_id]
    fixed, dropped = (next(r.id for r in rows if r.source_image == f"{n}.png") for n in (2, 3))
    fix_caption(project.workspace, fixed, 2, "The builder's own words.")
    drop_twins(project.workspace, [dropped], undo=False)
    project.build()
    shutil.rmtree(project.workspace.releases / "1.0.0")
    write_small_corpus(project, (1, 2, 3, 4))
    project.build()
    approve_all(project, "strategies")
    give(project, waiting(project, "twins")[0], "ann")
    project.build()
    return project


def mmir(scratch):
    with Onlooker() as vlm:
        world = World(scratch, vlm)
        project = world.project
        project.configure(
            images={"max_side": 64}, review={"tool": "label-studio", "sample": 1, "people": 1}
        )
        world.photo(1, ["A dog at home."], "dog")
        world.photo(2, ["Ein Hund im Garten."], "dog", language="de")
        world.candidate("dog", 1, position=1, name_de="Hund")
        world.candidate("dog", 11, position=2)
        world.build()
        for task in waiting(project, "entity_images") + waiting(project, "queries"):
            give(project, task, "scripted", choice("rating", "Good"))
        world.build()
    del project.settings["vlm"]
    project.configure(profile="gpu", corpus={"path": "corpus"}, entities={"paths": ["table.csv"]})
    return project


def main(recipe, target):
    with tempfile.TemporaryDirectory() as scratch:
        project = {each.__name__: each for each in (twins, hosted, reviewed, mmir)}[recipe](
            Path(scratch)
        )
        with closing(sqlite3.connect(project.workspace.ledger_file, isolation_level=None)) as db:
            # This cache is keyed by absolute paths, which a moved workspace does not use.
            db.executescript("DELETE FROM files; PRAGMA journal_mode = DELETE; VACUUM")
        shutil.copytree(project.root, target, ignore=shutil.ignore_patterns(".*"))


if __name__ == "__main__":
    main(*sys.argv[1:])
