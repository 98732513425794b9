"""The shapes that the model's replies are held to. They use only what xgrammar can compile."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, create_model
from pydantic.json_schema import SkipJsonSchema

from ccd.backends.vlm.chat import Reply
from ccd.core.records import Strategy

Phrase = Annotated[str, Field(min_length=1, max_length=120)]
Text = Annotated[str, Field(min_length=1, max_length=400)]
# A long remark is cut short, since it is no reason to pay for the reply again.
Remark = Annotated[
    str,
    Field(max_length=400),
    BeforeValidator(
        lambda said: f"{said[:399]}…" if isinstance(said, str) and said[400:] else said
    ),
]
NO_OPERATION = "other"


def _one_of(values: tuple[object, ...]) -> Any:
    return Literal[values]


def _list_of(item: Any, least: int, most: int) -> Any:
    return Annotated[list[item], Field(min_length=least, max_length=most)]


class ProposalReply(Reply):
    key_details: list[str]
    allows: list[Any]
    strategies: list[Any]


@cache
def proposal_reply(
    aspects: tuple[str, ...], methods: tuple[str, ...], operations: tuple[str, ...], most: int
) -> type[ProposalReply]:
    """A `Strategy` narrowed to the choices that this anchor has."""
    narrowed = {"aspect": _one_of(aspects), "method": _one_of(methods), "instruction": Text}
    optional = {"operation": _one_of((*operations, NO_OPERATION)), "related": Remark}
    fields: dict[str, Any] = {
        name: (narrowed | optional).get(name, Phrase)
        for name in Strategy.model_fields
        if operations or name not in optional
    }
    if "search" not in methods:
        fields["query"] = (SkipJsonSchema[str], "")
    strategy = create_model("PlannedStrategy", __base__=Reply, **fields)
    return create_model(
        "Proposal",
        __base__=ProposalReply,
        key_details=_list_of(Phrase, 1, 4),
        allows=_list_of(_one_of(aspects), 0, len(aspects)),
        strategies=_list_of(strategy, 0, most),
    )


class Difference(Reply):
    subject: Remark
    in_image_1: Remark
    in_image_2: Remark
    obvious: bool

    @property
    def states(self) -> tuple[str, str]:
        return self.in_image_1, self.in_image_2


class Flaw(Reply):
    image: Literal[1, 2]
    seen: Remark
    kind: Literal["warped", "patched", "impossible", "stamped", "unfit"]
    obvious: bool

    @property
    def counts(self) -> bool:
        """Nearly every generated image has some small blemish."""
        return self.obvious or self.kind in ("impossible", "unfit")


class FirstLook(Reply):
    differences: Annotated[list[Difference], Field(max_length=6)]
    flaws: Annotated[list[Flaw], Field(max_length=4)]


class Choice(Reply):
    # First, so that a model that does not think still looks before it chooses.
    seen: Remark
    image_1: Literal["A", "B", "C", "D"]
    image_2: Literal["A", "B", "C", "D"]
    differences: list[Any]


@cache
def choice_reply(differences: int) -> type[Choice]:
    kinds = _list_of(Literal["same", "follows", "separate"], differences, differences)
    return create_model("Choice", __base__=Choice, differences=kinds)


@cache
def states_reply(aspects: tuple[str, ...]) -> type[Reply]:
    fields: dict[str, Any] = dict.fromkeys(("subject", "before", "after"), Phrase)
    return create_model("States", __base__=Reply, **fields, aspect=_one_of(aspects))


class CaptionsReply(Reply):
    captions: list[Any]


@cache
def captions_reply(count: int) -> type[CaptionsReply]:
    return create_model("Captions", __base__=CaptionsReply, captions=_list_of(Text, count, count))


class GroupReply(Reply):
    images: list[CaptionsReply]


@cache
def group_reply(images: int, captions: int) -> type[GroupReply]:
    each = _list_of(captions_reply(captions), images, images)
    return create_model("Group", __base__=GroupReply, images=each)


@cache
def fits_reply(images: int, captions: int) -> type[Reply]:
    """Each caption's entry goes by its number, since a model loses count in a long list."""
    fits = _list_of(_one_of(tuple(range(1, images + 1))), 0, images)
    entry = create_model("Fit", __base__=Reply, detail=Remark, fits=fits)
    entries: dict[str, Any] = {str(number): entry for number in range(1, captions + 1)}
    return create_model("Fits", __base__=Reply, **entries)
