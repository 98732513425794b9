"""Has people rate a sample of the entity images and of the queries."""

import heapq
from collections import Counter
from collections.abc import Iterator
from typing import Literal

from ccd.core.hashing import digest
from ccd.core.records import Record
from ccd.core.review_tasks import RATINGS, LabelledPicture, RatingAnswer, RatingTask
from ccd.engine.consensus import PEOPLE, answers_by_person, is_used_up, responses_of
from ccd.mmir.records import Query, RankedEntity
from ccd.mmir.settings import RATED
from ccd.mmir.status import CONSISTENT, key, read_status, results
from ccd.mmir.steps import MmirContext
from ccd.store.cache import Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import Slot
from ccd.store.workspace import Workspace

# An item's rating has slots of its own, so that sending it to people pins nothing else.
_PREFIX = "rating-"


class Rated(Record):
    """A sampled entity's canonical image, or a sampled query."""

    id: str
    kind: str
    # By each person's pseudonym.
    reviewers: tuple[str, ...]
    ratings: tuple[str, ...]
    # "none" if its answers are all in and no side has more than half of the people.
    majority: Literal["good", "bad", "none", "waiting"]


class RatingSummary(Record):
    sampled: int
    # Items by their majority. Good is "Excellent" or "Good", and bad is "Fair" or "Poor".
    good: int
    bad: int
    no_majority: int
    waiting: int
    # Every answer counted.
    ratings: dict[str, int]

    @property
    def rated(self) -> int:
        return self.sampled - self.waiting


def update_sample(workspace: Workspace, ledger: Ledger) -> None:
    """The sample is drawn anew only from a finished build, so that it does not shift meanwhile."""
    settings = MmirContext.of(workspace).settings
    review, is_off = settings.review, settings.review.tool == "none"
    tasks = dict(_sampled(ledger))
    is_ready = settings.release.partial or not read_status(workspace, ledger).unfinished_groups
    if is_ready and ledger.db.get_meta(CONSISTENT) and (not is_off or ledger.verdicts.any()):
        tasks = dict(_draw(ledger, review.sample))
    with ledger.db.transaction():
        ledger.slots.remove_stage("release")
        for item_id, task in tasks.items():
            rated = _rated(ledger, item_id, task, review.people)
            outcome, reason, detail = Outcome.DONE, None, ", ".join(rated.ratings)
            if rated.majority == "waiting":
                outcome, reason, detail = Outcome.WAITING, PEOPLE, "it waits for annotators"
            shown = task.model_dump_json()
            slot = Slot("release", task.subject, outcome, reason, detail, shown, pinned=True)
            # Turning review off ends the wait, and keeps what people have said.
            if outcome is Outcome.DONE or not is_off:
                ledger.slots.put(_PREFIX + item_id, {key(f"review {task.gate}"): slot})


def rated_items(ledger: Ledger, people: int) -> list[Rated]:
    return [_rated(ledger, item_id, task, people) for item_id, task in _sampled(ledger)]


def summarise(items: list[Rated]) -> dict[str, RatingSummary]:
    summaries = {}
    for kind in RATED:
        sample = [item for item in items if item.kind == kind]
        majorities = Counter(item.majority for item in sample)
        answers = Counter(rating for item in sample for rating in item.ratings)
        summaries[kind] = RatingSummary(
            sampled=len(sample),
            good=majorities["good"],
            bad=majorities["bad"],
            no_majority=majorities["none"],
            waiting=majorities["waiting"],
            ratings={rating: answers[rating] for rating in RATINGS},
        )
    return summaries


def _sampled(ledger: Ledger) -> Iterator[tuple[str, RatingTask]]:
    for item, task in ledger.slots.of_stage("release"):
        yield item.removeprefix(_PREFIX), RatingTask.model_validate_json(task)


def _draw(ledger: Ledger, size: int) -> Iterator[tuple[str, RatingTask]]:
    """By the hash of each id, so that a dataset that grows keeps most of its sample."""
    entities = {entity.id: entity for entity in results(ledger, RankedEntity)}
    for entity in heapq.nsmallest(size, entities.values(), key=lambda each: digest(each.id)):
        image = LabelledPicture(label=" ", picture=entity.images[0].picture)
        yield entity.id, RatingTask(gate="entity_images", lines=(entity.name,), images=(image,))
    for query in heapq.nsmallest(size, results(ledger, Query), key=lambda each: digest(each.id)):
        images = [
            LabelledPicture(label=f"{mask.mask} {mask.name}", picture=image.picture)
            for mask in query.masks
            for image in entities[mask.entity_id].images
            if image.id == mask.image_id
        ]
        images.append(LabelledPicture(label="The photo", picture=query.photo.picture))
        yield query.id, RatingTask(gate="queries", lines=(query.text,), images=tuple(images))


def _rated(ledger: Ledger, item_id: str, task: RatingTask, people: int) -> Rated:
    responses = responses_of(ledger.verdicts.standing(task.subject))
    given = answers_by_person(responses)
    answers = {who: a for who, a in sorted(given.items()) if isinstance(a, RatingAnswer)}
    sides = Counter(answer.stance() for answer in answers.values())
    half = max(people, len(answers)) / 2
    majority = "good" if sides[True] > half else "bad" if sides[False] > half else "none"
    return Rated(
        id=item_id,
        kind=task.gate,
        reviewers=tuple(answers),
        ratings=tuple(answer.rating for answer in answers.values()),
        majority=majority if is_used_up(responses, people) else "waiting",
    )
