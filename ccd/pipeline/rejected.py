"""A page of the pairs that the screen and the check turned down. It stays in the workspace."""

from collections.abc import Iterator

from ccd.core.files import write_atomically
from ccd.core.records import Candidate, Screened
from ccd.core.templating import render
from ccd.pipeline.planned import plans_by_number
from ccd.store.cache import Outcome
from ccd.store.ledger import Ledger
from ccd.store.workspace import Workspace

_MOST_GROUPS = 300
_ACQUIRING = ("edit", "fetch")


def write_rejected_page(workspace: Workspace, ledger: Ledger) -> None:
    """It links to the blobs, so that it keeps no picture that `ccd gc` frees."""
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
