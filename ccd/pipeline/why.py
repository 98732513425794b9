"""Tells what happened to an image, found by its id or name, and shows the pairs turned down."""

from collections.abc import Iterator

from ccd.annotation.answers import summary_of
from ccd.core.errors import InputError
from ccd.core.files import write_atomically
from ccd.core.hashing import ID_DIGITS
from ccd.core.records import Candidate, Screened
from ccd.core.review_tasks import TASKS
from ccd.core.templating import render
from ccd.engine.consensus import responses_of
from ccd.engine.status import SHORTEST_PREFIX, Line, step_line
from ccd.pipeline.planned import plans_by_number, proposal_of, screened_twins
from ccd.pipeline.stages import STAGES, of_each_stage
from ccd.store.cache import Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import WHOLE_GROUP, GroupSlots, Slot, SlotKey, Target
from ccd.store.workspace import Workspace

_MOST_GROUPS = 300
_ACQUIRING = ("edit", "fetch")


def find(ledger: Ledger, text: str) -> Target:
    anchor_part, _, twin_part = text.partition("-")
    if matches := ledger.groups.named(text):
        return Target(matches[0])
    if len(anchor_part) >= (ID_DIGITS if twin_part else SHORTEST_PREFIX):
        matches = ledger.groups.starting(anchor_part)
    if len(matches) > 1:
        raise InputError(f"Several ids start with '{text}'. Give more of the id.")
    for anchor_id in matches:
        if not twin_part:
            return Target(anchor_id)
        for key, own in screened_twins(anchor_id, ledger.slots.of_group(anchor_id)).items():
            if own.startswith(text):
                return Target(anchor_id, key.strategy)
        # The twins of a group that came whole from a release have no slots.
        group = ledger.groups.get(anchor_id)
        whole = group.finished.members if group and group.anchor.imported and group.finished else ()
        if any(member.description.id.startswith(text) for member in whole):
            return Target(anchor_id)
    raise InputError(
        f"This workspace has no image '{text}'. Give an id from a release or its report, "
        "or an image's name as the corpus has it."
    )


def find_targets(ledger: Ledger, text: str) -> list[Target]:
    return [find(ledger, text)]


def history(ledger: Ledger, text: str) -> Line:
    try:
        target = find(ledger, text)
    except InputError:
        for key, slot in ledger.slots.of_group(text).items():
            return _step(ledger, text, key, slot)
        raise
    group = ledger.groups.get(target.anchor_id)
    if group is None:
        return Line(f"{target.anchor_id} is no longer in the corpus, or lies beyond --limit")
    anchor = group.anchor
    slots = {key: slot for key, slot in ledger.slots.of_group(anchor.id).items() if slot.live}
    told = Line(f"{anchor.id}: {anchor.source_image} ({anchor.credit.licence}), {group.state}")
    told.below += _strategies(ledger, anchor.id, slots, target.strategy)
    told.below += [
        _step(ledger, anchor.id, key, slot)
        for key, slot in slots.items()
        if key.strategy == WHOLE_GROUP and (slot.outcome is not Outcome.DONE or slot.detail)
    ]
    for member in group.finished.members if group.finished else ():
        described = member.description
        kind = f"{described.aspect or 'anchor'}, {described.verification}"
        title = f"captions of {described.id} ({kind})"
        told.below.append(Line(title, below=[Line(caption) for caption in described.captions]))
    return told


def _strategies(ledger: Ledger, anchor_id: str, slots: GroupSlots, only: int) -> Iterator[Line]:
    proposal = proposal_of(ledger, anchor_id)
    if proposal.key_details:
        yield Line(f"key details: {'; '.join(proposal.key_details)}")
    titles = {key.strategy: "imported twin" for key in slots if key.strategy != WHOLE_GROUP}
    added = ledger.additions.of_group(anchor_id)
    for number, plan in plans_by_number(ledger, anchor_id).items():
        if own := added.get(number):
            what = f"{own.name or 'strategy'} added from {own.made_by}"
            titles[number] = f"{what}, {plan.aspect}: {plan.change}"
            continue
        titles[number] = f"strategy {number}, {plan.aspect} by {plan.method}: {plan.change}"
        if plan != (planned := proposal.strategies[number - 1]):
            titles[number] += f" (corrected by people from {planned.aspect}, {planned.change})"
    keys = [key for key in slots if key.strategy != WHOLE_GROUP and key.step != "accepted"]
    keys.sort(key=lambda key: (key.attempt, STAGES.place_of(key.step), key.step))
    for number, title in sorted(titles.items()):
        if only in (WHOLE_GROUP, number):
            steps = [_step(ledger, anchor_id, k, slots[k]) for k in keys if k.strategy == number]
            yield Line(title, below=steps)
    if proposal.declined:
        yield Line("not proposed", below=[Line(why) for why in proposal.declined])


def _step(ledger: Ledger, anchor_id: str, key: SlotKey, slot: Slot) -> Line:
    attempt = f"attempt {key.attempt}, " if key.attempt and key.strategy else ""
    finding = slot.outcome is Outcome.DONE and of_each_stage("finding").get(slot.stage)
    detail = finding(anchor_id, key.step, slot) if finding else slot.detail
    line = step_line(attempt + key.step, slot, detail, ", pinned" * slot.pinned)
    if key.step.startswith("review ") and slot.result:
        task = TASKS.validate_json(slot.result)
        for who, said in responses_of(ledger.verdicts.standing(task.subject)):
            verb = "ruled" if said.is_adjudication else "said"
            line.below.append(Line(f"{who} {verb}: {summary_of(task, said)}"))
    return line


def write_rejected_page(workspace: Workspace, ledger: Ledger) -> None:
    """It stays in the workspace and links to the blobs, so it keeps no picture that gc frees."""
    groups, page = ledger.slots.turned_down(_MOST_GROUPS), workspace.rejected_page
    if not (pairs := [pair for anchor_id in groups for pair in _pairs(ledger, anchor_id)]):
        page.unlink(missing_ok=True)
        return
    most = _MOST_GROUPS if len(groups) == _MOST_GROUPS else None
    text = render("rejected.html", pairs=pairs, most=most).encode()
    if not page.is_file() or page.read_bytes() != text:
        write_atomically(page, text, durable=False)


def _pairs(ledger: Ledger, anchor_id: str) -> Iterator[dict[str, object]]:
    anchor, slots = ledger.groups.anchor(anchor_id), ledger.slots.of_group(anchor_id)
    strategies = plans_by_number(ledger, anchor_id)
    kept = [(key, slot) for key, slot in slots.items() if slot.result and not slot.freed]
    images = {k[:2]: s.read(Candidate).blob for k, s in kept if k.step.startswith(_ACQUIRING)}
    images |= {k[:2]: s.read(Screened).picture.blob for k, s in kept if k.step == "screen"}
    for key, slot in sorted(slots.items()) if anchor else ():
        if key.step in ("screen", "check") and slot.live and slot.outcome is Outcome.REJECTED:
            strategy, blob = strategies.get(key.strategy), images.get(key[:2])
            yield {"anchor": anchor, "twin": blob, "strategy": strategy, "key": key, "slot": slot}
