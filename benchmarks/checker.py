"""Scores a vision-language model as checker and captioner, on a folder of labelled edits.

    python -m benchmarks.checker FOLDER OUT [--url URL --model NAME] [--every N --first K]

FOLDER is as for `benchmarks.real_edits`. Without --url, the requests wait in OUT/mailbox, which
benchmarks/mailbox.py describes. The edits are added to a workspace in OUT and built, with two
captions for each photo. OUT/verdicts.jsonl then has what became of each, and its captions.
--labels names a JSON object of labels by `id`, which replace the folder's own.
"""

import argparse
import json
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.mailbox import Mailbox
from ccd.backends.vlm.roles import VlmDescriber
from ccd.core.progress import Progress
from ccd.core.records import Check, Screened, twin_id
from ccd.engine.scheduler import Examiner
from ccd.maintenance.doctor import examine_checker
from ccd.pipeline.additions import add_table
from ccd.pipeline.backends import TwinContext
from ccd.store.cache import Outcome
from tests.support.photos import write_rows
from tests.support.projects import Project

Row = dict[str, Any]


def build(folder: Path, rows: list[Row], out: Path, vlm: Row, until: str) -> Project:
    """The build goes on with a model that fails its trial, so that any model gets a score."""
    (corpus := out / "corpus").mkdir(parents=True, exist_ok=True)
    for row in rows:
        shutil.copy(folder / row["before"], corpus)
    if until == "check":
        names = sorted({Path(row["before"]).name for row in rows})
        write_rows(corpus, [{"file_name": name, "captions": ["A photo."]} for name in names])
    table = [
        {name: row[name] for name in ("aspect", "instruction")}
        | {"anchor": Path(row["before"]).name, "image": row["after"], "made_by": row["editor"]}
        for row in rows
    ]
    base = {"profile": "gpu", "vlm": vlm, "backends": {"editor": "none", "search": []}}
    project = Project(out / "workspace", corpus, base)
    add_table(
        project.workspace, write_rows(out / "twins", table) / "metadata.jsonl", folder, Progress()
    )
    with (
        patch("ccd.pipeline.build.CheckerTrial", lambda *_: Examiner()),
        patch.object(VlmDescriber, "count", 2),
    ):
        project.build(until=until)
    return project


def verdicts(project: Project, rows: list[Row]) -> Iterator[Row]:
    with project.workspace.reading() as ledger:
        for row in rows:
            (anchor_id,) = ledger.groups.named(Path(row["before"]).name)
            added = ledger.additions.of_group(anchor_id).items()
            number = next(n for n, addition in added if addition.name == Path(row["after"]).name)
            slots = {
                k.step: s for k, s in ledger.slots.of_group(anchor_id).items() if k[0] == number
            }
            last = slots.get("check") or slots["screen"]
            found = {"outcome": last.reason or last.outcome.value, "detail": last.detail}
            if last.stage == "check" and last.outcome is Outcome.DONE:
                check, form = last.read(Check), ledger.groups.get(anchor_id).finished
                own = twin_id(anchor_id, slots["screen"].read(Screened).picture)
                captions = (
                    {m.description.id: m.description.captions for m in form.members} if form else {}
                )
                found = {
                    "outcome": "relabelled" if check.shown else "kept",
                    "detail": check.shown.change if check.shown else check.evidence,
                    "twin": own if own in captions else None,
                    "captions": captions.get(own),
                }
            yield row | found


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--url")
    parser.add_argument("--model", default="mailbox")
    parser.add_argument("--max-pixels", type=int, default=1024**2)
    parser.add_argument("--max-tokens", type=int, default=4096)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--until", choices=("check", "release"), default="release")
    options = parser.parse_args()
    folder, out = options.folder.resolve(), options.out.resolve()
    lines = (folder / "index.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines[options.first :: options.every]]
    labels = json.loads(options.labels.read_text()) if options.labels else {}
    rows = [row | {"label": labels.get(row.get("id"), row["label"])} for row in rows]
    with ExitStack() as stack:
        vlm = {name: getattr(options, name) for name in ("model", "max_pixels", "max_tokens")}
        vlm["urls"] = [options.url or stack.enter_context(Mailbox(out / "mailbox")).url]
        vlm |= {"concurrency": 2} if options.url else {"concurrency": 256, "timeout_seconds": 1e5}
        project = build(folder, rows, out, vlm, options.until)
        found = list(verdicts(project, rows))
        (out / "verdicts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in found))
        for (label, outcome), count in sorted(
            Counter((r["label"], r["outcome"]) for r in found).items()
        ):
            print(f"{label:10} {outcome:20} {count}", flush=True)
        if options.until == "release":
            twins = sum(bool(row.get("twin")) for row in found)
            with project.workspace.reading() as ledger:
                for step, (_, usage) in ledger.spend.by_step().items():
                    if usage.model_calls:
                        print(f"{step}, for {twins} released twins: {usage}", flush=True)
            for finding in examine_checker(TwinContext.of(project.workspace).steps):
                print(f"{finding.part}: {finding.detail}")


if __name__ == "__main__":
    main()
