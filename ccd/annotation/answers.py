"""People's answers: the choices on the screens, reading an annotation, and showing it again.

The server accepts anything, so nothing in an annotation is taken on trust.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ccd.annotation.corrections import PARTS, OutOfStep, in_step
from ccd.core.licences import read_licence
from ccd.core.records import Strategy
from ccd.core.review_tasks import (
    RATINGS,
    Answer,
    BlindAnswer,
    BlindTask,
    CaptionsAnswer,
    CaptionsTask,
    RatingAnswer,
    RatingTask,
    Response,
    StrategiesAnswer,
    StrategiesTask,
    StrategyAnswer,
    Task,
    TwinAnswer,
    TwinTask,
)
from ccd.core.wording import has_words, one_line
from ccd.engine.consensus import (
    answers_by_person,
    commonest_correction,
    share_a_caption,
    wording_so_far,
)

ACCEPT = "Accept"
DROP = "Drop this twin"
STRATEGY_REJECTIONS = {
    "Hallucinated": "hallucinated",
    "Trivial": "trivial",
    "Infeasible": "infeasible",
}
TWIN_REJECTIONS = {
    "Poor quality": "poor_quality",
    "Differs in more than one way": "multiple_differences",
    "Change not visible": "change_not_visible",
    "Unsafe": "unsafe",
}
BLIND_CHOICES = ("A", "B")
# These change without anyone touching the annotation.
_VOLATILE = ("created_ago", "created_username", "completed_by", "state")
Responses = Sequence[tuple[str, Response]]


class InvalidAnswer(Exception):
    pass


def box_of(part: str, plan: int) -> str:
    """Only a search has a box for its query, which takes a list of one in the layout."""
    return f"{part}_{plan}" + "_0" * (part == "query")


class Form:
    """The named values of a submitted screen."""

    def __init__(self, result: object, aspects: Collection[str] = ()) -> None:
        self._aspects = aspects
        self._values: dict[str, list[Any]] = {}
        for item in result if isinstance(result, list) else []:
            if isinstance(item, dict) and isinstance(value := item.get("value"), dict):
                given = value.get("choices") or value.get("text") or value.get("taxonomy") or []
                entries = given if isinstance(given, list) else [given]
                # A taxonomy gives each choice as a path.
                leaves = (e[-1] if isinstance(e, list) and e else e for e in entries)
                self._values.setdefault(str(item.get("from_name")), []).extend(leaves)

    def as_entered(self) -> dict[str, str]:
        """All that can be shown again, valid or not."""
        return {
            name: one_line(" ".join(value for value in values if isinstance(value, str)))
            for name, values in self._values.items()
        }

    def text(self, name: str) -> str | None:
        texts = self._values.get(name, [])
        if len(texts) > 1 or not all(isinstance(text, str) for text in texts):
            raise InvalidAnswer(f"{name} does not hold one text")
        return (one_line(texts[0]) or None) if texts else None

    def choice(self, name: str, options: Collection[str], default: str | None = None) -> str:
        chosen = self._values.get(name, [])
        if not chosen and default is not None:
            return default
        if len(chosen) != 1 or not isinstance(chosen[0], str) or chosen[0] not in options:
            raise InvalidAnswer(f"{name} does not hold one of the choices")
        return chosen[0]

    def rejection(self, name: str, reasons: dict[str, str]) -> str | None:
        return reasons.get(self.choice(name, [ACCEPT, *reasons]))

    def aspect(self, name: str, shown: str) -> str:
        return self.choice(name, self._aspects, default=shown)


def read_annotation(
    annotation: dict[str, Any],
    task: Task,
    aspects: Collection[str],
    *,
    is_adjudication: bool,
    start: Sequence[Strategy] = (),
) -> Response:
    """`start` holds the plans as the screen had them, if it began from earlier corrections."""
    seconds = annotation.get("lead_time")
    known = {
        "is_adjudication": is_adjudication,
        "seconds": seconds if isinstance(seconds, int | float) else None,
        "at": str(annotation.get("updated_at") or ""),
        "raw": lasting_part(annotation),
    }
    if annotation.get("was_cancelled"):
        return Response(kind="skip", **known)
    try:
        answer = _answer(Form(annotation.get("result"), aspects), task, start)
        return Response(kind="answer", answer=answer, **known)
    except InvalidAnswer as invalid:
        return Response(kind="invalid", problem=str(invalid), **known)


def lasting_part(annotation: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in annotation.items() if key not in _VOLATILE}
    return kept | {"completed_by": user_id(annotation.get("completed_by"))}


def user_id(user: Any) -> Any:
    return user.get("id") if isinstance(user, dict) else user


def _answer(form: Form, task: Task, start: Sequence[Strategy]) -> Answer:
    match task:
        case StrategiesTask():
            start = start if len(start) == len(task.strategies) else task.strategies
            plans = enumerate(zip(task.strategies, start, strict=True))
            return StrategiesAnswer(strategies=tuple(_plan_answer(form, n, *p) for n, p in plans))
        case TwinTask():
            return _twin_answer(form, task, start[0] if start else task.strategy)
        case CaptionsTask():
            return _captions_answer(form, task)
        case RatingTask():
            return RatingAnswer(rating=form.choice("rating", RATINGS))
        case BlindTask():
            return BlindAnswer(choice=BLIND_CHOICES.index(form.choice("answer", BLIND_CHOICES)))


def _unless_same(given: str | None, shown: str) -> str:
    """A browser may alter spacing, which is no correction."""
    return given if given and given.split() != shown.split() else shown


def _plan_answer(form: Form, n: int, shown: Strategy, start: Strategy) -> StrategyAnswer:
    rejection = form.rejection(f"verdict_{n}", STRATEGY_REJECTIONS)
    plan = start.model_copy(update={"aspect": form.aspect(f"aspect_{n}", start.aspect)})
    typed = {part: _unless_same(form.text(box_of(part, n)), getattr(plan, part)) for part in PARTS}
    try:
        plan = in_step(plan, typed)
    except OutOfStep as problem:
        if not rejection:
            raise InvalidAnswer(f"plan {n + 1} cannot be used: {problem}") from None
    return StrategyAnswer.of(shown, plan, rejection)


def _twin_answer(form: Form, task: TwinTask, start: Strategy) -> TwinAnswer:
    rejection = form.rejection("verdict", TWIN_REJECTIONS)
    aspect = form.aspect("aspect", start.aspect)
    if rejection or not task.credit_page:
        return TwinAnswer(rejection=rejection, aspect=aspect)
    licence, creator = form.text("licence_0"), form.text("creator_0")
    if not licence or not creator:
        raise InvalidAnswer("it is accepted without its licence and creator")
    return TwinAnswer(rejection=None, aspect=aspect, licence=read_licence(licence), creator=creator)


def _captions_answer(form: Form, task: CaptionsTask) -> CaptionsAnswer:
    captions = {}
    for column, image in enumerate(task.images):
        if column and form.choice(f"drop_{column - 1}", [DROP], default=""):
            continue
        # A cleared box is simply absent from the result.
        given = [form.text(f"caption_{k}_{column}") or "" for k in range(len(image.captions))]
        pairs = zip(given, image.captions, strict=True)
        if not all(has_words(text) or text == shown for text, shown in pairs):
            raise InvalidAnswer("a caption is empty")
        captions[image.id] = tuple(map(_unless_same, given, image.captions))
    if share_a_caption(captions):
        raise InvalidAnswer("two images have the same caption")
    return CaptionsAnswer(captions=captions)


@dataclass(frozen=True)
class Opening:
    """What a task opens with: the corrections so far for an adjudicator, or an answer sent back."""

    # Empty while they are the task's own.
    plans: tuple[Strategy, ...] = ()
    # By the name of a box or a choice. "" leaves it empty.
    values: dict[str, str] = field(default_factory=dict)
    # Why the last answer could not be used.
    problem: str | None = None
    earlier: tuple[str, ...] = ()


def opening_of(task: Task, responses: Responses, *, is_adjudication: bool) -> Opening:
    opening = Opening()
    if is_adjudication:
        latest = {who: said for who, said in responses if not said.is_adjudication}
        opening = replace(
            _agreed(task, list(answers_by_person(responses).values())),
            earlier=tuple(f"{who}: {summary_of(task, said)}" for who, said in latest.items()),
        )
    here = {who: said for who, said in responses if said.is_adjudication == is_adjudication}
    invalid = [said for said in here.values() if said.kind == "invalid"]
    return _sent_back(task, opening, invalid[-1]) if invalid else opening


def _agreed(task: Task, answers: list[Answer]) -> Opening:
    """Corrections carry over. A verdict does only if everyone gave it."""
    values: dict[str, str] = {}
    plans = []
    if isinstance(task, StrategiesTask):
        labels = {None: ACCEPT} | {slug: label for label, slug in STRATEGY_REJECTIONS.items()}
        for n, shown in enumerate(task.strategies):
            given = [a.strategies[n] for a in answers if isinstance(a, StrategiesAnswer)]
            aspect = _agreed_aspect(shown, given)
            corrected = (_plan_meant(shown, a).model_copy(update=aspect) for a in given)
            plans.append(commonest_correction(shown.model_copy(update=aspect), corrected))
            is_agreed = len({not a.rejection for a in given}) == 1
            is_agreed &= len({a.aspect for a in given if not a.rejection}) < 2
            values[f"verdict_{n}"] = labels[given[0].rejection] if is_agreed else ""
    elif isinstance(task, TwinTask):
        twins = [answer for answer in answers if isinstance(answer, TwinAnswer)]
        plans.append(task.strategy.model_copy(update=_agreed_aspect(task.strategy, twins)))
        values["licence_0"] = commonest_correction("", (a.licence or "" for a in twins))
        values["creator_0"] = commonest_correction("", (a.creator or "" for a in twins))
    elif isinstance(task, CaptionsTask):
        kept = [answer.captions for answer in answers if isinstance(answer, CaptionsAnswer)]
        for column, (image, captions) in enumerate(wording_so_far(task, answers).items()):
            values |= {f"caption_{k}_{column}": text for k, text in enumerate(captions)}
            if kept and not any(image in each for each in kept):
                values[f"drop_{column - 1}"] = DROP
    return Opening(tuple(plans), values)


def _plan_meant(shown: Strategy, answer: StrategyAnswer) -> Strategy:
    """An answer may hold only a corrected instruction, which the rest of the plan follows."""
    if not answer.plan:
        with suppress(OutOfStep):
            plan = in_step(shown, {"instruction": answer.instruction})
            return plan.model_copy(update={"aspect": answer.aspect})
    return answer.applied_to(shown)


def _agreed_aspect(shown: Strategy, given: Sequence[StrategyAnswer | TwinAnswer]) -> dict[str, str]:
    accepted = {answer.aspect for answer in given if not answer.rejection}
    return {"aspect": accepted.pop()} if len(accepted) == 1 else {}


def _sent_back(task: Task, opening: Opening, said: Response) -> Opening:
    entered = Form(said.raw.get("result")).as_entered() if said.typed is None else said.typed
    # The plans stay as they are, since a colleague's open page is read against them too.
    picked = ", ".join(text for name, text in entered.items() if name.startswith("aspect"))
    problem = f"{said.problem}" + f". The aspect {picked} has to be chosen again" * bool(picked)
    # A tick that was taken off is absent from the result. So is a cleared box, which is refilled.
    kept = {name: text for name, text in opening.values.items() if not name.startswith("drop_")}
    values = kept | {name: text for name, text in entered.items() if text}
    return replace(opening, values=values, problem=problem)


def summary_of(task: Task, response: Response) -> str:
    """A response in a line, for the adjudicator and for `ccd why`."""
    match task, response.answer:
        case TwinTask(), TwinAnswer() as answer:
            credit = f", {answer.licence}, by {answer.creator}" if answer.licence else ""
            return answer.rejection or f"accept as {answer.aspect}{credit}"
        case StrategiesTask(), StrategiesAnswer() as answer:
            plans = enumerate(zip(task.strategies, answer.strategies, strict=True), 1)
            return "; ".join(
                f"{n}. {item.rejection or f'accept as {item.aspect}'}"
                + (f' ("{item.instruction}")' if item.instruction != shown.instruction else "")
                + (f" [{item.plan.change}]" if item.plan else "")
                for n, (shown, item) in plans
            )
        case CaptionsTask(), CaptionsAnswer() as answer:
            kept = answer.captions
            changes = [f"drop {image.change}" for image in task.images if image.id not in kept]
            changes += [
                f'image {n}, row {k}: "{text}"'
                for n, image in enumerate(task.images, 1)
                for k, text in enumerate(kept.get(image.id, ()), 1)
                if text != image.captions[k - 1]
            ]
            return "; ".join(changes) or "no changes"
    return "skipped" if response.kind == "skip" else f"invalid, as {response.problem}"


def judgements(task: Task, answer: Answer) -> Iterable[Hashable]:
    """What one person said of each item in a task: a rejection, or the aspect that they accept."""
    match answer:
        case StrategiesAnswer():
            return list(answer.stance())
        case TwinAnswer():
            return [not answer.rejection and answer.aspect]
        case CaptionsAnswer() if isinstance(task, CaptionsTask):
            kept = answer.captions
            return [each.id in kept and (kept[each.id] == each.captions,) for each in task.images]
    return []
