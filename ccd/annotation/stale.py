"""Tells an answer to what a task shows from one that a stale page sent.

On SQLite, Label Studio gives a deleted task's id to the next one, so a page that stayed open can
answer a task that nobody saw. Each screen therefore sends its task's key with the answer. An
answer without one, from an older screen or a script, is judged by what else it gives away.
"""

import re
from contextlib import suppress
from datetime import datetime

from ccd.annotation.answers import Form
from ccd.core.review_tasks import TASKS, CaptionsTask, Response, StrategiesTask, Task
from ccd.store.ledger import Ledger
from ccd.store.reviews import Verdict

SEEN = "seen"
_PROBLEM = "the last answer came from a page that still showed another task"
_SEARCHED = "stale answers sought"
# A page measures its time by its own clock, which may start before its task has loaded.
_SLACK_SECONDS = 5


def if_stale(
    said: Response, task: Task, key: str | None, ledger: Ledger, made_at: str | None = None
) -> Response | None:
    """The response as an invalid one, if it was given to other content than this task's.

    With no `key`, an answer that came with one is left alone: it was judged when it was pulled.
    """
    entered = Form(said.raw.get("result")).as_entered()
    if seen := entered.get(SEEN):
        is_stale = key is not None and set(seen.split()) != {key}
    else:
        is_stale = _fits_another(entered, task, ledger) or _began_before(said, made_at)
    if not is_stale:
        return None
    stored = ledger.queue.content(seen or "")
    typed = _carried(entered, stored[1], task) if stored else {}
    changes = {"kind": "invalid", "answer": None, "problem": _PROBLEM, "typed": typed}
    return said.model_copy(update=changes)


def _boxes(task: Task) -> dict[str, str]:
    """Those of which a task has a number of its own, with what each starts from."""
    if isinstance(task, StrategiesTask):
        return {f"instruction_{n}": plan.instruction for n, plan in enumerate(task.strategies)}
    images = enumerate(task.images) if isinstance(task, CaptionsTask) else ()
    return {f"caption_{k}_{c}": text for c, each in images for k, text in enumerate(each.captions)}


def _fits_another(entered: dict[str, str], task: Task, ledger: Ledger) -> bool:
    """Whether it fills a box that the task lacks, or holds only the texts of another photo's."""
    own = _boxes(task)
    texts = {n: t for n, t in entered.items() if re.fullmatch(r"(caption_\d+|instruction)_\d+", n)}
    if texts.keys() - own.keys():
        return True
    if not texts or set(texts.values()) & set(own.values()):
        return False
    others = map(TASKS.validate_json, ledger.queue.of_other_photos(task.subject, *texts.values()))
    if isinstance(task, StrategiesTask):
        # People may well correct a plan to one that another photo has, but not in every box.
        subjects = [plan.subject for plan in task.strategies]
        if any(entered.get(f"subject_{n}", own) == own for n, own in enumerate(subjects)):
            return False
    return any(2 * len(texts.items() & _boxes(each).items()) > len(texts) for each in others)


def _began_before(said: Response, made_at: str | None) -> bool:
    """Whether a browser had the page open before the task was made. A script's time is made up."""
    with suppress(TypeError, ValueError):
        if any("origin" in item for item in said.raw.get("result") or ()):
            age = datetime.fromisoformat(said.at) - datetime.fromisoformat(made_at or "")
            return (said.seconds or 0) > age.total_seconds() + _SLACK_SECONDS
    return False


def _carried(entered: dict[str, str], seen: Task, task: Task) -> dict[str, str]:
    """The captions that were typed for an image which this task has too, in its boxes here."""
    if not (isinstance(seen, CaptionsTask) and isinstance(task, CaptionsTask)):
        return {}
    columns = {image.id: c for c, image in enumerate(task.images)}
    return {
        f"caption_{k}_{columns[image.id]}": text
        for c, image in enumerate(seen.images)
        for k, shown in enumerate(image.captions)
        if image.id in columns and seen.originals == task.originals
        if (text := entered.get(f"caption_{k}_{c}", shown)) != shown
    }


def set_aside(verdict: Verdict, stale: Response, ledger: Ledger) -> None:
    """What was made of it leaves the releases until people have answered again."""
    ledger.verdicts.add(verdict.model_copy(update={"answer": stale.model_dump(mode="json")}))
    for anchor_id in ledger.queue.anchors_of(verdict.subject):
        ledger.groups.reopen_as(anchor_id, None)


def set_aside_stored(ledger: Ledger) -> None:
    """Once, and with no server, for the answers that a ledger took before screens sent keys."""
    if ledger.db.get_meta(_SEARCHED):
        return
    with ledger.db.transaction():
        for task in list(ledger.queue.judged()):
            for verdict in ledger.verdicts.standing(task.subject):
                said = Response.model_validate(verdict.answer)
                if said.answer and (stale := if_stale(said, task, None, ledger)):
                    set_aside(verdict, stale, ledger)
        ledger.db.set_meta(_SEARCHED, True)
