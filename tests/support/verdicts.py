"""Gives verdicts straight to the ledger, for testing the gates without a server."""

from itertools import count

from ccd.annotation.answers import read_annotation
from ccd.annotation.sync import enqueue_waiting
from ccd.core.review_tasks import TASKS
from ccd.core.taxonomy import load_taxonomy
from ccd.store.reviews import WAITING, Verdict
from tests.support.label_studio import choice, text

_clock = count()


def waiting(project, gate, reason="people"):
    """The open tasks of a gate, pinned as a push would pin them."""
    with project.workspace.writing() as ledger:
        enqueue_waiting(ledger, planted_share=0)
        rows = ledger.db.run(
            f"SELECT result FROM {WAITING} AND step = ? AND reason = ?", f"review {gate}", reason
        )
        return [TASKS.validate_json(stored) for (stored,) in rows]


def approving(task):
    if task.gate == "strategies":
        return [choice(f"verdict_{n}", "Accept") for n in range(len(task.strategies))]
    if task.gate == "captions":
        images = enumerate(task.images)
        return [
            text(f"caption_{k}_{c}", caption)
            for c, image in images
            for k, caption in enumerate(image.captions)
        ]
    return [choice("verdict", "Accept")]


def verdict(task, who, *changes, adjudicates=False, skips=False, source=None):
    """An approval, with `changes` in place of the results of the same names."""
    result = {item["from_name"]: item for item in (*approving(task), *changes)}
    annotation = {
        "result": list(result.values()),
        "was_cancelled": skips,
        "updated_at": f"{next(_clock):09}",
    }
    response = read_annotation(annotation, task, load_taxonomy().ids, is_adjudication=adjudicates)
    answer = response.model_dump(mode="json")
    return Verdict(
        subject=task.subject, gate=task.gate, reviewer=who, source=source or who, answer=answer
    )


def give(project, task, who, *changes, **options):
    with project.workspace.writing() as ledger:
        ledger.verdicts.add(verdict(task, who, *changes, **options))
        ledger.db.run("UPDATE groups SET state = 'pending'")


def approve_all(project, gate, people=("ann",)):
    for task in waiting(project, gate):
        for who in people:
            give(project, task, who)
    return project.build()
