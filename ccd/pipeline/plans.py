"""A workspace's strategies as a table, for edits to be made elsewhere and added back."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ccd.core.errors import InputError
from ccd.core.settings import CorpusSettings
from ccd.core.text_files import write_csv
from ccd.corpus.listing import Reading
from ccd.corpus.plain_table import read_plain_table
from ccd.pipeline.planned import plans_to_fulfil
from ccd.pipeline.steps import TwinContext
from ccd.store.workspace import Workspace

_STATED = ("aspect", "instruction", "subject", "before", "after")
COLUMNS = ("anchor", "source_image", *_STATED, "image", "made_by", "twin")
Plan = tuple[str, ...]


def plans_of(workspace: Workspace) -> Iterator[Plan]:
    """Those of anchors that may be edited, in corpus order. `twin` is set once one is made."""
    settings = TwinContext.of(workspace).settings
    with workspace.reading() as ledger, ledger.db.transaction():
        for group in ledger.groups.in_corpus_order():
            anchor = group.anchor
            if not settings.may_edit(anchor.credit.licence):
                continue
            members = (m.description for m in group.finished.members) if group.finished else ()
            made = {twin.strategy.instruction: twin.id for twin in members if twin.strategy}
            for strategy in plans_to_fulfil(ledger, anchor.id):
                stated = (getattr(strategy, name) for name in _STATED)
                twin = made.get(strategy.instruction, "")
                yield anchor.id, anchor.source_image, *stated, "", "", twin


def write_plans(path: Path, plans: Iterable[Plan]) -> None:
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".jsonl"):
        raise InputError(f"--out takes a .csv or .jsonl file, not {path}.")
    if _is_filled_in(path):
        raise InputError(f"{path} already lists images of yours. Name another file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if suffix == ".csv":
        write_csv(path, COLUMNS, plans)
    else:
        lines = (json.dumps(dict(zip(COLUMNS, plan, strict=True))) + "\n" for plan in plans)
        path.write_text("".join(lines), encoding="utf-8")


def _is_filled_in(path: Path) -> bool:
    with suppress(InputError):
        reading = Reading(CorpusSettings(path=str(path)))
        rows = read_plain_table(path, ["anchor"], reading, reading.warn) if path.is_file() else ()
        return any(row.get("image") for _, row in rows)
    return False
