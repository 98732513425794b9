"""Builds with instant stand-ins for the models, so that only our own cost shows.

python -m benchmarks.stand_ins build WORKSPACE       # or any other command of ccd's
python -m benchmarks.stand_ins on-threads WORKSPACE  # the same build without Prefect

Each anchor gets one twin: itself, with one patch inverted. For mmir, each image shows its entity.
"""

import os
import sys
from collections import deque

from ccd.backends.protocols import Batching
from ccd.cli.app import main
from ccd.core.progress import Progress
from ccd.core.records import Candidate, EditRequest
from ccd.engine.build import BuildOptions, BuildResult
from ccd.mmir.records import PresenceResult
from ccd.mmir.steps import SiglipSpotter
from ccd.pipeline import backends
from ccd.recipes import of_workspace
from ccd.store.workspace import Workspace
from tests.support import fakes
from tests.support.projects import thread_runner


class ReadyEditor(fakes.FakeEditor):
    """The edits lie ready beside the workspace, each under its anchor's id."""

    def __init__(self, parts: backends.TwinBackends) -> None:
        super().__init__("edit", parts)
        self._edits = parts.deps.root.parent / "edits"

    def edit(self, request: EditRequest) -> Candidate:
        data = (self._edits / request.anchor_id).read_bytes()
        return Candidate(blob=self._pictures.blobs.put(data), made_by="stand-in")


def register() -> None:
    fakes.register()
    # Tests keep every request; here that would count as our memory.
    size = int(os.environ.get("STAND_IN_BATCH", "128"))
    fakes.script = fakes.Script(batch_size=size, calls=deque(maxlen=0))
    fakes.script.hooks["propose"] = lambda request: [fakes.strategy("red")]
    backends.EDITORS["fake"] = ReadyEditor
    SiglipSpotter.batching = Batching("stand-in", batch_size=size, batches_at_once=2)
    SiglipSpotter.look = lambda self, request: PresenceResult(confidence=1, made_by="stand-in")


def build(workspace: Workspace) -> BuildResult:
    with workspace.writing() as ledger, thread_runner(16) as runner:
        return (
            of_workspace(workspace).build(workspace, ledger, BuildOptions(), Progress()).run(runner)
        )


if __name__ == "__main__":
    register()
    if sys.argv[1] == "on-threads":
        print(build(Workspace(sys.argv[2])).model_dump_json())
    else:
        main()
