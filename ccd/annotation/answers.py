"""The choices on the screens, and the reading of an annotation.

The server accepts anything, so nothing in one is taken on trust.
"""

from collections.abc import Collection, Sequence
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
from ccd.core.typed_text import has_words, one_line
from ccd.engine.consensus import share_a_caption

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
