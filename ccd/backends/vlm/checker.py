"""Checks a twin blind. The model is told neither which image is the twin, nor what would pass."""

from dataclasses import dataclass
from typing import TypeVar

from ccd.backends.vlm.replies import Difference, FirstLook, choice_reply, states_reply
from ccd.backends.vlm.roles import VlmRole
from ccd.core.errors import Rejection
from ccd.core.hashing import draw_from
from ccd.core.records import Check, CheckRequest, Picture, Strategy

T = TypeVar("T")
_NOT_VISIBLE = "change_not_visible"


class VlmChecker(VlmRole):
    templates = ("check_pair", "check_compare", "check", "check_states")

    def can_judge(self, strategy: Strategy, *, is_added: bool) -> bool:
        return True

    def check(self, request: CheckRequest) -> Check:
        """The first look is open. Only the second names the change, as a choice for each image."""
        pair, planned = _Pair(request), request.strategy
        is_found = planned.method == "search"
        seen = self.ask_once(None, "check_compare", pair.shown, FirstLook, are_two_photos=is_found)
        differences = [d for d in seen.differences if len(set(map(str.casefold, d.states))) == 2]
        pair.require_flawless(seen)
        if not (obvious := [each for each in differences if each.obvious]):
            slight = f" but for {pair.told(differences)}" * bool(differences)
            raise Rejection(_NOT_VISIBLE, f"the model sees the same in both{slight}")
        stated = planned if planned.has_states else self._stated(request, planned.instruction)
        try:
            return self._confirmed(pair, stated, differences)
        except Rejection as rejection:
            if rejection.reason != _NOT_VISIBLE or len(obvious) > 1 or not request.other_aspects:
                raise
            was, now = pair.states_of(obvious[0])
            shown = self._stated(request, f'Change {obvious[0].subject} from "{was}" to "{now}".')
            if shown.aspect not in request.other_aspects:
                raise
        found = self._confirmed(pair, shown, differences)
        return found.model_copy(update={"planned": planned, "shown": shown})

    def _stated(self, request: CheckRequest, instruction: str) -> Strategy:
        """From the anchor alone, so that the states cannot follow what the editor really did."""
        reply = states_reply(self._taxonomy.ids)
        values = {"taxonomy": self._taxonomy.aspects, "instruction": instruction}
        found = self.ask_once(instruction, "check_states", [request.anchor], reply, **values)
        return Strategy(**found.model_dump(), method="edit", instruction=instruction, query="")

    def _confirmed(self, pair: "_Pair", change: Strategy, differences: list[Difference]) -> Check:
        states = (change.before, change.after)
        meanings = [*states, "both descriptions", "neither description"]
        draw_from(pair.request.twin.blob, "options", *states).shuffle(meanings)
        options = dict(zip("ABCD", meanings, strict=True))
        reply = choice_reply(len(differences))
        values = {"subject": change.subject, "options": options, "differences": differences}
        choice = self.ask_once(options, "check", pair.shown, reply, **values)
        was, now = (options[letter] for letter in pair.by_role(choice.image_1, choice.image_2))
        kinds = list(zip(differences, choice.differences, strict=True))
        if (was, now) != states:
            said = f'the model takes the anchor for "{was}", and the twin for "{now}"'
            raise Rejection(_NOT_VISIBLE, f"{said}. It sees {pair.told(differences)}")
        # Its two looks must agree.
        if not any(each.obvious and kind == "same" for each, kind in kinds):
            said = f"unprompted, the model sees only {pair.told(differences)}"
            raise Rejection(_NOT_VISIBLE, said)
        if others := [each for each, kind in kinds if each.obvious and kind == "separate"]:
            faults = [each.subject for each in others]
            raise _faulted("too_different", f"the model also sees {pair.told(others)}", faults)
        return Check(
            evidence=pair.told(differences),
            differences=tuple(pair.told([each]) for each in differences),
        )


@dataclass(frozen=True)
class _Pair:
    request: CheckRequest

    def by_role(self, first: T, second: T) -> tuple[T, T]:
        """From the order shown to anchor and twin, or back."""
        is_twin_first = draw_from(self.request.twin.blob, "order").random() < 0.5
        return (second, first) if is_twin_first else (first, second)

    @property
    def shown(self) -> tuple[Picture, Picture]:
        return self.by_role(self.request.anchor, self.request.twin)

    def states_of(self, difference: Difference) -> tuple[str, str]:
        return self.by_role(*difference.states)

    def told(self, differences: list[Difference]) -> str:
        return "; ".join(
            '{}: "{}" → "{}"'.format(each.subject, *self.states_of(each)) for each in differences
        )

    def require_flawless(self, seen: FirstLook) -> None:
        """A kind of flaw that the anchor has too is not the editor's."""
        anchor, twin = self.by_role(*([f for f in seen.flaws if f.image == n] for n in (1, 2)))
        excused = {flaw.kind for flaw in anchor if flaw.counts} - {"unfit"}
        if faults := [f.seen or f.kind for f in twin if f.counts and f.kind not in excused]:
            raise _faulted("unrealistic", f"the model sees {'; '.join(faults)}", faults)


def _faulted(reason: str, detail: str, faults: list[str]) -> Rejection:
    return Rejection(reason, detail, Check(evidence=detail, faults=tuple(faults)))
