"""What a task opens with: the corrections so far for an adjudicator, or an answer sent back."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ccd.annotation.answers import ACCEPT, DROP, STRATEGY_REJECTIONS, Form
from ccd.annotation.corrections import OutOfStep, in_step
from ccd.core.records import Strategy
from ccd.core.review_tasks import (
    Answer,
    CaptionsAnswer,
    CaptionsTask,
    Response,
    StrategiesAnswer,
    StrategiesTask,
    StrategyAnswer,
    Task,
    TwinAnswer,
    TwinTask,
)
from ccd.engine.consensus import answers_by_person, commonest_correction, wording_so_far

Responses = Sequence[tuple[str, Response]]


@dataclass(frozen=True)
class Opening:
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
