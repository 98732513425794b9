"""What a pull makes of annotations that it has met before. test_label_studio.py has a server."""

from datetime import UTC, datetime
from types import SimpleNamespace

from ccd.annotation import pull
from ccd.annotation.studio import Project
from ccd.core.hashing import digest
from ccd.core.taxonomy import load_taxonomy
from tests.support.verdicts import approving, waiting


def test_only_a_new_or_changed_annotation_is_judged(project, monkeypatch):
    gates = {
        gate: {"share": float(gate == "twins")} for gate in ("strategies", "twins", "captions")
    }
    project.configure(review=gates | {"tool": "label-studio"})
    project.build()
    task, judged, counts = waiting(project, "twins")[0], [], pull.SyncCounts()
    annotation = {"id": 1, "result": approving(task), "completed_by": 1, "updated_at": "1"}
    key = digest("twins", task.subject, 0)[:32]
    served = {"id": 1, "data": {"key": key}, "is_labeled": True, "annotations": [annotation]}
    connection = SimpleNamespace(
        server_time=datetime.now(UTC),
        tasks=lambda *_: [[served]],
        totals=lambda number: {number: (1, 1)},
        sdk=SimpleNamespace(users=SimpleNamespace(list=list)),
    )
    studio = SimpleNamespace(connection=connection, taxonomy=load_taxonomy(), workspace_id="w")
    monkeypatch.setattr(pull, "if_stale", lambda said, *_: judged.append(said.at))

    with project.workspace.writing() as ledger:
        for changed_at in ("1", "1", "2", "2"):
            annotation["updated_at"] = changed_at
            pull.Puller(studio, ledger, counts).pull(Project("twins", 1, "stamp"))

    assert (judged, counts.verdicts) == (["1", "2"], 2)
