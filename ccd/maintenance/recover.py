"""Has a workspace go on from what is left, after its ledger or its newest release is lost."""

import sqlite3
import time
from dataclasses import dataclass, field
from pathlib import Path

from ccd.core.errors import Accident, explained
from ccd.core.messages import command
from ccd.core.progress import Progress
from ccd.core.releases import all_releases
from ccd.recipes import of_workspace
from ccd.store.ledger import Ledger
from ccd.store.safeguards import Safeguards
from ccd.store.workspace import Workspace


@dataclass
class Recovery:
    # What was done, and what the user has to see to, in sentences.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def recover(workspace: Workspace, progress: Progress) -> Recovery:
    """An older ledger is kept, with its verdicts and paid answers."""
    done, recipe = Recovery(), of_workspace(workspace)
    with workspace.holding_blobs(), workspace.lock():
        kept = Safeguards.read(workspace.safeguards)
        releases = all_releases(workspace.releases)
        if aside := _set_aside_if_damaged(workspace):
            done.notes.append(f"The damaged ledger was moved to {aside}.")
        with Ledger(workspace.ledger_file) as ledger, ledger.db.transaction():
            is_new, known = not ledger.db.get_meta("builds"), set(ledger.takedowns.pictures())
            if kept:
                kept.put_takedowns_in(ledger.db)
            if is_behind := bool(ledger.releases.unknown(releases)):
                note, doubts = recipe.adopt(workspace, ledger, releases, kept is not None, progress)
                done.notes.append(note)
                done.warnings += doubts
            ledger.releases.take_stock(workspace.releases)
            if gone := ledger.releases.forget_missing(workspace.releases):
                done.notes.append(f"Gave up {', '.join(gone)}; no number is used again.")
            if barred := set(ledger.takedowns.pictures()) - known:
                done.notes.append(f"{len(barred)} retracted image(s) stay barred.")
            if kept and (is_new or is_behind):
                ledger.db.set_meta("limit", kept.limit)
                ledger.db.set_meta("sample_seed", kept.sample_seed)
            elif is_behind:
                done.warnings.append("If builds had a --limit, give it again: it is not known.")
            if is_new and not is_behind and (kept or releases):
                done.notes.append("A new ledger was started.")
            if done.notes:
                _await_build(ledger, barred, workspace)
            safeguards = Safeguards.of(ledger.db)
        safeguards.write(workspace.safeguards)
    return done


def _await_build(ledger: Ledger, barred: set[str], workspace: Workspace) -> None:
    for image in barred:
        ledger.groups.reopen_as(image.partition("-")[0], None)
    ledger.groups.reopen("")
    ledger.groups.note_new_content()
    ledger.db.set_meta("listing", None)
    build = command("build", workspace.root)
    ledger.note_stop(f"The workspace has been recovered. Run {build} first.")


def _set_aside_if_damaged(workspace: Workspace) -> Path | None:
    path = workspace.ledger_file
    try:
        if path.exists() and path.stat().st_size:
            with Ledger(path) as ledger:
                ledger.db.require_sound()
            return None
    except (Accident, sqlite3.DatabaseError) as error:
        if not isinstance(explained(error), Accident):
            raise
    # A log that has lost its database must not be played into the new one.
    parts = [file for file in path.parent.glob(f"{path.name}*") if file.stat().st_size]
    if not parts:
        return None
    (aside := workspace.root / time.strftime("damaged-ledger-%Y%m%d-%H%M%S")).mkdir()
    for file in parts:
        file.rename(aside / file.name)
    return aside
