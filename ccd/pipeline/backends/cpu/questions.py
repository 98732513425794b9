"""The short questions that SmolVLM answers reliably."""

from ccd.pipeline.backends.local.questioner import Questioner
from ccd.pipeline.prompts import Prompts
from ccd.pipeline.records import Picture

PROMPTS = ("ask_artwork", "ask_colour", "ask_garment", "ask_lettering", "ask_presence")
_COLOURS = (
    "red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white", "gray",
)  # fmt: skip
_TOPS = ("shirt", "jacket", "sweater", "coat", "dress", "suit")


class Questions:
    def __init__(self, model: Questioner, prompts: Prompts) -> None:
        self._model = model
        self._prompts = prompts

    def has_lettering(self, picture: Picture) -> float:
        return self._model.yes(picture, self._prompts.render("ask_lettering"))

    def is_artwork(self, picture: Picture) -> float:
        return self._model.yes(picture, self._prompts.render("ask_artwork"))

    def shows(self, picture: Picture, thing: str) -> float:
        return self._model.yes(picture, self._prompts.render("ask_presence", thing=thing))

    def colours(self, picture: Picture, subject: str, wearer: str | None) -> dict[str, float]:
        question = self._prompts.render("ask_colour", subject=subject, wearer=wearer)
        return self._model.choose(picture, question, _COLOURS)

    def top_worn(self, picture: Picture, wearer: str) -> str:
        question = self._prompts.render("ask_garment", wearer=wearer)
        odds = self._model.choose(picture, question, _TOPS)
        best = max(odds, key=lambda top: odds[top])
        # The model takes any plain shirt for a sweater, while "shirt" is fair for either.
        return best if best != "sweater" and odds[best] > 0.5 else "shirt"
