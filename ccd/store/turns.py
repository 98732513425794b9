"""Shares a workspace between `ccd build --watch` and the short commands that write it."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from ccd.core.errors import WorkspaceBusy
from ccd.store.ledger import Ledger
from ccd.store.workspace import Workspace, is_locked, locked

_ASK_EVERY_SECONDS = 0.2


def watching(workspace: Workspace, wait: float = 2) -> AbstractContextManager[None]:
    busy = WorkspaceBusy(f"`ccd build --watch` is already running in {workspace.root}.")
    return locked(workspace.root / ".watch.lock", busy, wait)


def news_file(workspace: Workspace) -> Path:
    """It is there if a command has written the ledger since the watch's last round began."""
    return workspace.root / ".watch.news"


def is_watched(workspace: Workspace) -> bool:
    return is_locked(workspace.root / ".watch.lock")


@contextmanager
def writing_in_turn(workspace: Workspace) -> Iterator[Ledger]:
    """A watch lets go of the ledger after each round, so it is waited for. A build is not."""
    with ExitStack() as stack:
        while True:
            try:
                ledger = stack.enter_context(workspace.writing())
                break
            except WorkspaceBusy:
                if not is_watched(workspace):
                    raise
                time.sleep(_ASK_EVERY_SECONDS)
        yield ledger
        if is_watched(workspace):
            news_file(workspace).touch()
