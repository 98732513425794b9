"""The shapes that the model's replies are held to. They use only what xgrammar can compile.

Most depend on the question, and so are made at run time, where no type checker can follow them.
"""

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


def _shape(title: str, /, **fields: Any) -> Any:
    return create_model(title, __base__=Reply, **fields)


@cache
def proposal_reply(
    aspects: tuple[str, ...], methods: tuple[str, ...], operations: tuple[str, ...], most: int
) -> Any:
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
    return _shape(
        "Proposal",
        key_details=_list_of(Phrase, 1, 4),
        allows=_list_of(_one_of(aspects), 0, len(aspects)),
        strategies=_list_of(_shape("PlannedStrategy", **fields), 0, most),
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


@cache
def choice_reply(differences: int) -> Any:
    option = Literal["A", "B", "C", "D"]
    kinds = _list_of(Literal["same", "follows", "separate"], differences, differences)
    # `seen` is first, so that a model that does not think still looks before it chooses.
    return _shape("Choice", seen=Remark, image_1=option, image_2=option, differences=kinds)


@cache
def states_reply(aspects: tuple[str, ...]) -> Any:
    return _shape("States", subject=Phrase, before=Phrase, after=Phrase, aspect=_one_of(aspects))


@cache
def captions_reply(count: int) -> Any:
    return _shape("Captions", captions=_list_of(Text, count, count))


@cache
def group_reply(images: int, captions: int) -> Any:
    return _shape("Group", images=_list_of(captions_reply(captions), images, images))


@cache
def fits_reply(images: int, captions: int) -> Any:
    """Each caption's entry goes by its number, since a model loses count in a long list."""
    fits = _list_of(_one_of(tuple(range(1, images + 1))), 0, images)
    entry = _shape("Fit", detail=Remark, fits=fits)
    return _shape("Fits", **{str(number): entry for number in range(1, captions + 1)})
