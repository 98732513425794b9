"""Each gate's screen, and the data that fills it."""

from collections.abc import Sequence
from typing import Any

from ccd.annotation.answers import (
    ACCEPT,
    BLIND_CHOICES,
    DROP,
    STRATEGY_REJECTIONS,
    TWIN_REJECTIONS,
    Opening,
    box_of,
)
from ccd.annotation.corrections import PARTS
from ccd.annotation.served import ServedImages, twin_alias
from ccd.core.records import MOST_TWINS, Box, Picture, Strategy
from ccd.core.review_tasks import (
    RATINGS,
    BlindTask,
    CaptionsTask,
    RatingTask,
    StrategiesTask,
    Task,
    TwinTask,
)
from ccd.core.settings import Gate
from ccd.core.taxonomy import Taxonomy
from ccd.core.templating import render
from ccd.core.wording import marked_words, wordings

# Raise it when a layout needs other data. Tasks that are on a server are then filled anew.
REVISION = 2
# A row of the keyboard for each plan.
_PLAN_KEYS = ("1234", "qwer", "asdf", "zxcv")
_USUAL_ZOOM, _MOST_ZOOM = 2.0, 5.0


def label_config(gate: str, taxonomy: Taxonomy, *, adjudication: bool) -> str:
    choices = {"twins": [ACCEPT, *TWIN_REJECTIONS], "blind": BLIND_CHOICES, "rating": RATINGS}
    layout = gate if gate in (*Gate, "blind") else "rating"
    return render(
        f"label_studio/{layout}.xml",
        gate=gate,
        aspects=taxonomy.ids,
        choices=choices.get(layout, ()),
        adjudication=adjudication,
        most_twins=MOST_TWINS,
    )


def task_data(
    task: Task, opening: Opening, served: ServedImages, taxonomy: Taxonomy
) -> dict[str, Any]:
    data: dict[str, Any]
    match task:
        case StrategiesTask():
            plans = enumerate(opening.plans or task.strategies)
            data = {
                "anchor": (url := served.url(task.anchor)),
                "anchor_view": _view(url, task.anchor),
                "items": [_plan_data(n, plan, opening, taxonomy) for n, plan in plans],
            }
        case TwinTask():
            data = _twin_data(task, opening, served, taxonomy)
        case CaptionsTask():
            data = _captions_data(task, opening, served)
        case BlindTask():
            data = _blind_data(task, served)
        case RatingTask():
            images = [_labelled(image.label, image.picture, served) for image in task.images]
            data = {"lines": [{"text": line} for line in task.lines], "images": images}
    problems = [f"Sent back, because {opening.problem}."] if opening.problem else []
    if isinstance(task, CaptionsTask):
        first, *twins = (image.captions for image in task.images)
        problems += [
            f"Twin {n} has only the photo's captions. Make them say what differs, or drop it."
            for n, captions in enumerate(twins, 1)
            if captions == first
        ]
    return data | {
        "start": [plan.model_dump() for plan in opening.plans],
        "earlier": [{"text": line} for line in opening.earlier],
        "problems": [{"text": line} for line in problems],
    }


def _view(url: str, shape: Picture, region: Box | None = None, other: str | None = None) -> str:
    """A picture's markup, with where to outline and zoom, and what to flicker it with."""
    left, top, right, bottom = region or (0, 0, 1, 1)
    zoom = min(max(0.75 / max(right - left, bottom - top, 0.01), _USUAL_ZOOM), _MOST_ZOOM)
    # The point that stays put when the region's centre is brought to the middle.
    x, y = (
        min(max((centre * zoom - 0.5) / (zoom - 1), 0), 1)
        for centre in ((left + right) / 2, (top + bottom) / 2)
    )
    shown = {"shape": shape.width / shape.height, "zoom": zoom, "x": x, "y": y}
    return render("label_studio/picture.html", url=url, other=other, region=region, **shown).strip()


def _labelled(label: str, picture: Picture, served: ServedImages) -> dict[str, str]:
    return {"label": label, "url": (url := served.url(picture)), "view": _view(url, picture)}


def _choice(value: str, hotkey: str | None, chosen: str | None) -> dict[str, Any]:
    return {"value": value, "hotkey": hotkey, "selected": value == chosen}


def _defined(aspect_id: str, taxonomy: Taxonomy) -> str:
    aspect = taxonomy.get(aspect_id)
    return f"{aspect_id}: {aspect.definition}" if aspect else aspect_id


def _plan_data(n: int, plan: Strategy, opening: Opening, taxonomy: Taxonomy) -> dict[str, Any]:
    boxes = {part: opening.values.get(box_of(part, n), getattr(plan, part)) for part in PARTS}
    chosen = opening.values.get(f"verdict_{n}", ACCEPT)
    keys = _PLAN_KEYS[n] if n < len(_PLAN_KEYS) else [None] * len(_PLAN_KEYS[0])
    verdicts = zip([ACCEPT, *STRATEGY_REJECTIONS], keys, strict=True)
    return boxes | {
        "aspect": _defined(plan.aspect, taxonomy) + f" With: {plan.related}." * bool(plan.related),
        "search": [{"query": boxes["query"]}] if plan.method == "search" else [],
        "verdicts": [_choice(value, key, chosen) for value, key in verdicts],
    }


def _twin_data(
    task: TwinTask, opening: Opening, served: ServedImages, taxonomy: Taxonomy
) -> dict[str, Any]:
    (plan,) = opening.plans or (task.strategy,)
    if plan.operation == "recolour" and plan.related:
        plan = plan.model_copy(update={"subject": f"{plan.subject} ({plan.related})"})
    rule = "It is an edit. Accept it if this change is plain to see, flawless, and the only one."
    if task.strategy.operation == "mirror":
        rule = "It is a mirror image. Accept it if the side is clear and no lettering is reversed."
    if task.strategy.method == "search":
        rule = (
            "It is another photo, so the angle and background may differ. Accept it if this change "
            "is plain to see and the main subject, action and scene are otherwise of the same kind."
        )
    credit = {
        "page": f"To accept it, copy its licence and creator from {task.credit_page}",
        "licence": opening.values.get("licence_0", ""),
        "creator": opening.values.get("creator_0", ""),
    }
    anchor, twin = served.url(task.anchor), served.url(task.twin, twin_alias(task))
    # An edit has its anchor's shape, so a planted one is cut to it.
    shape = task.twin if plan.method == "search" else task.anchor
    return {
        "change": plan.change,
        "aspect": _defined(plan.aspect, taxonomy),
        "rule": rule,
        "anchor": anchor,
        "twin": twin,
        "anchor_view": _view(anchor, task.anchor, task.region),
        "twin_view": _view(twin, shape, task.region, other=anchor),
        "credit": [credit] if task.credit_page else [],
    }


def _captions_data(task: CaptionsTask, opening: Opening, served: ServedImages) -> dict[str, Any]:
    first, *twins = task.images
    columns = [
        [opening.values.get(f"caption_{k}_{c}", text) for k, text in enumerate(image.captions)]
        for c, image in enumerate(task.images)
    ]

    def cell(k: int, c: int) -> dict[str, str]:
        caption, rest = columns[c][k], [*columns[:c], *columns[c + 1 :]]
        if any(wordings((caption,)) <= wordings(tuple(other)) for other in rest):
            return {"caption": caption, "differs": "Another picture has this caption too."}
        others = rest[:1] if c else rest
        return {"caption": caption, "differs": _differing(caption, [o[k] for o in others])}

    anchor = served.url(first.picture)
    return {
        "anchor": anchor,
        "anchor_view": _view(anchor, first.picture),
        "twins": [
            {
                "url": (url := served.url(twin.picture)),
                "view": _view(url, twin.picture, twin.region, other=anchor),
                "change": f"{t + 1}. {twin.change} ({twin.aspect})",
                # Not plain digits: annotators come here used to 1 meaning accept.
                "drop": [_choice(DROP, f"shift+{t + 1}", opening.values.get(f"drop_{t}"))],
            }
            for t, twin in enumerate(twins)
        ],
        "rows": [
            {
                "original": f"Original {k + 1}: {original}",
                "cells": [cell(k, c) for c in range(len(columns))],
            }
            for k, original in enumerate(task.originals)
        ],
    }


def _differing(caption: str, others: Sequence[str]) -> str:
    runs = [text.strip() for text, differs in marked_words(caption, others) if differs]
    return "Differs in: " + (" · ".join(runs) or "nothing of its own")


def _blind_data(task: BlindTask, served: ServedImages) -> dict[str, Any]:
    def labels(count: int) -> Sequence[str]:
        return [f"{choice}: " for choice in BLIND_CHOICES] if count == 2 else [""]

    images = zip(labels(len(task.pictures)), task.pictures, strict=True)
    captions = zip(labels(len(task.captions)), task.captions, strict=True)
    return {
        "question": "Which image does the caption describe?"
        if len(task.pictures) == 2
        else "Which caption describes the image?",
        "images": [_labelled(label.rstrip(": ") or " ", each, served) for label, each in images],
        "captions": [{"text": label + caption} for label, caption in captions],
    }
