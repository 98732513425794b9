"""What people are shown at each gate, and the answers that they can give."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter

from ccd.core.hashing import digest
from ccd.core.records import Box, Captions, Picture, Record, Strategy

# An outline helps to see a change, and is no part of what is judged.
_AIDS: Any = {"region": True, "images": {"__all__": {"region"}}}


class _BaseTask(Record):
    @property
    def subject(self) -> str:
        """The hash that verdicts are tied to. It covers the content, not how it is laid out."""
        return digest(self.model_dump(mode="json", exclude_defaults=True, exclude=_AIDS))


class StrategiesTask(_BaseTask):
    gate: Literal["strategies"]
    anchor: Picture
    strategies: tuple[Strategy, ...]


class TwinTask(_BaseTask):
    gate: Literal["twins"]
    anchor: Picture
    twin: Picture
    strategy: Strategy
    # The page on which to look up the licence and creator, when the search gave none.
    credit_page: str | None = None
    # Set for a twin whose right answer is known: the anchor itself, or an unrelated image.
    planted: Literal["same", "unrelated"] | None = None
    region: Box | None = None


class CaptionedImage(Record):
    id: str
    picture: Picture
    change: str | None
    aspect: str | None = None
    captions: Captions
    region: Box | None = None


class CaptionsTask(_BaseTask):
    gate: Literal["captions"]
    originals: Captions
    # The anchor first.
    images: tuple[CaptionedImage, ...]


class BlindTask(_BaseTask):
    """One caption and two images, or one image and two captions."""

    gate: Literal["blind"]
    release: str
    aspect: str
    pictures: tuple[Picture, ...]
    captions: Captions
    right: int


class LabelledPicture(Record):
    label: str
    picture: Picture


class RatingTask(_BaseTask):
    """Lines of text and some images, rated as a whole. It measures a dataset, and gates nothing."""

    gate: Literal["entity_images", "queries"]
    lines: tuple[str, ...]
    images: tuple[LabelledPicture, ...]


Task = StrategiesTask | TwinTask | CaptionsTask | BlindTask | RatingTask
TASKS: TypeAdapter[Task] = TypeAdapter(Annotated[Task, Field(discriminator="gate")])


def pictures_in(task: Task) -> tuple[Picture, ...]:
    match task:
        case StrategiesTask():
            return (task.anchor,)
        case TwinTask():
            return task.anchor, task.twin
        case BlindTask():
            return task.pictures
        case CaptionsTask() | RatingTask():
            return tuple(image.picture for image in task.images)


class StrategyAnswer(Record):
    # None to accept.
    rejection: str | None
    aspect: str
    instruction: str
    # The whole plan, if more of it than its aspect and instruction was corrected.
    plan: Strategy | None = None

    @classmethod
    def of(cls, shown: Strategy, plan: Strategy, rejection: str | None = None) -> Self:
        brief = cls(rejection=rejection, aspect=plan.aspect, instruction=plan.instruction)
        return brief if brief.applied_to(shown) == plan else brief.model_copy(update={"plan": plan})

    def applied_to(self, shown: Strategy) -> Strategy:
        corrected = {"aspect": self.aspect, "instruction": self.instruction}
        return (self.plan or shown).model_copy(update=corrected)


class StrategiesAnswer(Record):
    strategies: tuple[StrategyAnswer, ...]

    def stance(self) -> Any:
        """What two people must share to agree. Their reasons for a rejection may differ."""
        return [not item.rejection and item.aspect for item in self.strategies]


class TwinAnswer(Record):
    rejection: str | None
    aspect: str
    licence: str | None = None
    creator: str | None = None

    def stance(self) -> Any:
        return not self.rejection and (self.aspect, self.licence, (self.creator or "").casefold())


class CaptionsAnswer(Record):
    # A dropped twin is absent.
    captions: dict[str, Captions]

    def stance(self) -> Any:
        return sorted(self.captions)


class BlindAnswer(Record):
    choice: int

    def stance(self) -> Any:
        return self.choice


RATINGS = ("Excellent", "Good", "Fair", "Poor")


class RatingAnswer(Record):
    rating: str

    def stance(self) -> Any:
        return self.rating in RATINGS[:2]


Answer = StrategiesAnswer | TwinAnswer | CaptionsAnswer | BlindAnswer | RatingAnswer


class Response(Record):
    """What the ledger keeps of one annotation."""

    kind: Literal["answer", "skip", "invalid"]
    answer: Answer | None = None
    problem: str | None = None
    is_adjudication: bool = False
    seconds: float | None = None
    # When it was last changed, which orders one person's answers.
    at: str = ""
    raw: dict[str, Any] = {}
    # What to put in the boxes when the task is offered again, if that is not all of `raw`.
    typed: dict[str, str] | None = None


class ErrorRate(Record):
    """Of the items that a gate did not see, as estimated from those that it did."""

    gate: str
    # An aspect's id, "anchor" or "all".
    aspect: str
    errors: int
    judged: int
    percent: float
    # At 95%.
    interval: tuple[float, float]
