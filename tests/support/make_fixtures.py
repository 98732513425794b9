"""Writes the stored workspace and release of the current formats. Old ones are never rewritten.

python -m tests.support.make_fixtures tests/fixtures/format-N
"""

import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from ccd.pipeline.upkeep.retract import retract
from tests.support import fakes
from tests.support.faults import build_with_people
from tests.support.photos import photo, photo_row, write_rows
from tests.support.projects import Project

SETTINGS = {
    "screen": {"min_side": 32},
    "review": {
        "tool": "label-studio",
        "strategies": {"share": 1.0, "people": 1},
        "twins": {"share": 1.0, "people": 1},
        "captions": {"share": 1.0, "people": 1},
    },
}


def main(target):
    fakes.register()
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch, "workspace"), "corpus", **SETTINGS)
        corpus = project.root / "corpus"
        corpus.mkdir()
        for seed in (1, 2, 3):
            photo(seed, (48, 36)).save(corpus / f"{seed}.png")
        write_rows(corpus, [photo_row(corpus, seed) for seed in (1, 2, 3)])
        build_with_people(project)
        retract(project.workspace, "3.png", "An example of a takedown.")
        build_with_people(project)
        shutil.rmtree(project.workspace.releases / "1.0.0")
        with closing(sqlite3.connect(project.workspace.ledger_file, isolation_level=None)) as db:
            # This cache is keyed by absolute paths, which a moved workspace does not use.
            db.executescript("DELETE FROM files; PRAGMA journal_mode = DELETE; VACUUM")
        shutil.copytree(project.root, target, ignore=shutil.ignore_patterns(".*"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
