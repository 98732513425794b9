"""Carries a correction of one part of a plan into the others.

A pixel edit follows `subject`, `before` and `after`, as do the check and the captions. A model
follows `instruction`, and a search `query`. People correct whichever they like.
"""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher

from ccd.backends.rules.language import words
from ccd.backends.rules.paint import PAINTS
from ccd.backends.rules.restyle import CARTOON, MONOCHROME, SKETCH, style_named
from ccd.backends.rules.scenery_pixels import CHANGES
from ccd.backends.rules.sides import OTHER_SIDE
from ccd.core.records import Strategy

_STATES = ("subject", "before", "after")
PARTS = (*_STATES, "instruction", "query")
_WORD = re.compile(r"(?!(?:an?|the)\b)\b\w+", re.IGNORECASE)
_STYLES = (SKETCH, CARTOON, MONOCHROME)


class OutOfStep(Exception):
    """The corrected plan cannot be carried out. The message is for the annotator."""


def in_step(plan: Strategy, typed: Mapping[str, str]) -> Strategy:
    """The plan with what was typed, and with its other parts reworded to match."""
    changed = {part: text for part, text in typed.items() if text != getattr(plan, part)}
    if not changed:
        return plan
    states = {part: changed.get(part, getattr(plan, part)) for part in _STATES}
    if "instruction" in changed or "query" in changed:
        source = "instruction" if "instruction" in changed else "query"
        read = _states_in(plan, source, changed[source], changed)
        states = {part: changed.get(part, read[part]) for part in _STATES}
    if plan.operation == "restyle":
        # The captioner knows each style by one name.
        states["after"] = style_named(states["after"]) or states["after"]
    new = plan.model_copy(update=states)
    reworded = {
        "instruction": _reworded(plan.instruction, plan, new) or _instruction_for(new),
        "query": _reworded(plan.query, plan, new) or new.after or plan.query,
    }
    new = new.model_copy(update=reworded | changed | states)
    _require_feasible(new, plan)
    return new


def _words(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]


def _swaps(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Each short phrase that took the place of another."""
    was, now = list(_WORD.finditer(old)), list(_WORD.finditer(new))
    for action, a, b, c, d in SequenceMatcher(None, _words(old), _words(new), False).get_opcodes():
        if action == "replace" and d - c <= b - a + 2:
            phrase = new[now[c].start() : now[d - 1].end()]
            if not re.search(r"[,.;:]", phrase):
                yield old[was[a].start() : was[b - 1].end()].casefold(), phrase


def _swapped(text: str, swaps: Mapping[str, str]) -> str:
    """All at once, so that two words can trade places."""

    def put(found: re.Match[str]) -> str:
        new, article = swaps.get(found[2].casefold(), found[2]), found[1]
        if article and _WORD.match(new):
            return f"{article[0]}{words.article_for(new)[1:]} {new}"
        return new

    phrases = "|".join(map(re.escape, sorted(filter(None, swaps), key=len, reverse=True)))
    return re.sub(rf"(?i)\b(an? )?({phrases})\b", put, text) if phrases else text


def _states_in(plan: Strategy, part: str, text: str, typed: Mapping[str, str]) -> dict[str, str]:
    """The subject and states that a corrected instruction or query speaks of."""
    old = getattr(plan, part)
    # A phrase that stood twice and still stands once may have changed in another place.
    swaps = {
        was: now
        for was, now in _swaps(old, text)
        if old.casefold().count(was) == 1 or was not in text.casefold()
    }
    states = {name: _swapped(getattr(plan, name), swaps) for name in _STATES}
    if plan.operation in ("recolour", "scenery"):
        return states | _colours_in(text, plan)
    if plan.operation == "restyle":
        return states | {"after": style_named(text.rpartition(" into ")[2]) or plan.after}
    if plan.operation == "mirror":
        side = next((word for word in reversed(_words(text)) if word in OTHER_SIDE), None)
        flip = OTHER_SIDE if side and side not in _words(plan.after) else {}
        return states | {name: _swapped(getattr(plan, name), swaps | flip) for name in _STATES[1:]}
    gone, come = set(_words(old)) - set(_words(text)), set(_words(text)) - set(_words(old))
    lost = gone & set(_words(states["after"])) - set(_words(plan.before)) - words.PREPOSITIONS
    if not lost or "after" in typed:
        return states
    if len(lost) == len(colours := come & words.COLOURS) == 1 and lost <= words.COLOURS:
        return states | {"after": _swapped(states["after"], {lost.pop(): colours.pop()})}
    if plan.method == "search":
        raise OutOfStep("it no longer says what the thing becomes: correct that box too")
    # The check and the captions then go by the instruction, as for a builder's own strategy.
    return states | {"before": "", "after": ""}


def _colours_in(text: str, plan: Strategy) -> dict[str, str]:
    named = [word for word in _words(text) if word in words.COLOURS]
    marked = re.findall(r"\b(?:instead of|rather than|from|not) (\w+)", text.casefold())
    before = next((word for word in marked if word in named), None)
    others = [word for word in named if word != (before or plan.before)]
    return {"before": before or plan.before, "after": others[-1] if others else plan.after}


def _reworded(text: str, old: Strategy, new: Strategy) -> str | None:
    """None if the text has no place for the new `after`."""
    swaps: dict[str, str] = {}
    for part in _STATES:
        was, now = getattr(old, part), getattr(new, part)
        if now and was != now:
            others = {
                w for other in _STATES[1:] if other != part for w in _words(getattr(old, other))
            }
            own = ((a, b) for a, b in _swaps(was, now) if part == "subject" or a not in others)
            swaps |= dict(own) | {was.casefold(): now}
    if old.operation == "mirror":
        # "Flip the photo from left to right" holds either way.
        swaps = {was: now for was, now in swaps.items() if was not in OTHER_SIDE}
    result = _swapped(text, swaps)
    is_told = set(_words(new.after)) - set(_words(old.after)) <= set(_words(result))
    return result if is_told else None


def _instruction_for(plan: Strategy) -> str:
    change = f'from "{plan.before}" to "{plan.after}"'
    return f"Change the {plan.subject.removeprefix('the ')} {change}, and leave the rest as it is."


def _require_feasible(plan: Strategy, was: Strategy) -> None:
    if plan.has_states and _words(plan.before) == _words(plan.after):
        raise OutOfStep("it is the same before and after")
    if plan.method != "edit" or not plan.operation:
        return
    told, before, after = (set(_words(t)) for t in (plan.instruction, plan.before, plan.after))
    # A model's own instruction need not have named the state either.
    is_own = plan.instruction == was.instruction
    match plan.operation:
        case "recolour":
            paint = after & PAINTS.keys()
            can = f"repaint one of {_listed(*PAINTS)} as another"
            is_feasible = bool(before & PAINTS.keys() and paint and (is_own or paint <= told))
        case "scenery":
            pairs = {("sky", old, new) for old in CHANGES for new in CHANGES[old]}
            can = "turn " + _listed(*(f"{old} {name} {new}" for name, old, new in sorted(pairs)))
            is_feasible = (plan.subject, plan.before, plan.after) in pairs and after <= told
        case "restyle":
            style = style_named(plan.after)
            can = f"make a {_listed(*_STYLES)}"
            named = style_named(plan.instruction.rpartition(" into ")[2])
            is_feasible = style in _STYLES and (is_own or named == style)
        case "mirror":
            can = "flip the photo, so that left and right trade places"
            is_flip = any(OTHER_SIDE[side] in after for side in before & OTHER_SIDE.keys())
            is_feasible = is_flip and (is_own or bool(told & {"flip", "mirror", *OTHER_SIDE}))
    if not is_feasible:
        raise OutOfStep(f"this editor can only {can}, and the boxes must agree on that")


def _listed(*names: str) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"
