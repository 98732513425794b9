"""Builds with instant stand-ins for the models, so that only our own cost shows.

python -m benchmarks.stand_ins WORKSPACE

Each anchor gets one twin: itself, with one patch inverted. Batches run on plain threads.
"""

import sys
from collections import deque

from ccd.pipeline.backends import registry
from ccd.pipeline.engine.build import BuildResult
from ccd.pipeline.engine.options import BuildOptions
from ccd.pipeline.engine.twin_build import TwinBuild
from ccd.pipeline.progress import Progress
from ccd.pipeline.records import Candidate
from ccd.pipeline.requests import EditRequest
from ccd.pipeline.workspace import Workspace
from tests.support import fakes
from tests.support.projects import ThreadRunner


class ReadyEditor(fakes.FakeEditor):
    """The edits lie ready beside the workspace, each under its anchor's id."""

    def __init__(self, parts: registry.Parts) -> None:
        super().__init__("edit", parts)
        self._edits = parts.root.parent / "edits"

    def edit(self, request: EditRequest) -> Candidate:
        data = (self._edits / request.anchor_id).read_bytes()
        return Candidate(blob=self._pictures.blobs.put(data), made_by="stand-in")


def register() -> None:
    fakes.register()
    # Tests keep every request; here that would count as our memory.
    fakes.script = fakes.Script(batch_size=128, calls=deque(maxlen=0))
    fakes.script.hooks["propose"] = lambda request: [fakes.strategy("red")]
    registry.EDITORS.makers["fake"] = ReadyEditor


def build(workspace: Workspace) -> BuildResult:
    with workspace.writing() as ledger, ThreadRunner(16) as runner:
        return TwinBuild(workspace, ledger, BuildOptions(), Progress()).run(runner)


if __name__ == "__main__":
    register()
    print(build(Workspace(sys.argv[1])).model_dump_json())
