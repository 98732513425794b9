"""The short questions that SmolVLM answers reliably."""

from ccd.backends.models.small_models import SmallModels
from ccd.backends.protocols import SMALL_MODELS, Identity
from ccd.core.errors import Rejection
from ccd.core.prompts import Prompts
from ccd.core.records import Described, Picture

PROMPTS = ("ask_colour", "ask_presence")
_COLOURS = (
    "red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white", "gray",
)  # fmt: skip
SHOWN, ABSENT = 0.6, 0.4


class Questions:
    def __init__(self, models: SmallModels, prompts: Prompts) -> None:
        self._model = models.questioner
        self._prompts = prompts

    def shows(self, picture: Picture, thing: str) -> float:
        return self._model.yes(picture, self._prompts.render("ask_presence", thing=thing))

    def colours(self, picture: Picture, subject: str, wearer: str | None) -> dict[str, float]:
        question = self._prompts.render("ask_colour", subject=subject, wearer=wearer)
        return self._model.choose(picture, question, _COLOURS)


class SmallDescriber:
    """Captions a photo that has none."""

    batching = SMALL_MODELS

    def __init__(self, models: SmallModels, prompts: Prompts) -> None:
        self._model = models.questioner
        self._prompts = prompts
        self.identity = Identity(
            name="small-models",
            models=models.identities("questioner"),
            prompts=prompts.sources("ask_description"),
        )

    def describe(self, picture: Picture) -> Described:
        """One sentence only: the longer a small model goes on, the more it invents."""
        sentence = self._model.first_sentence(picture, self._prompts.render("ask_description"))
        if len(sentence.split()) < 3:
            raise Rejection("no_captions", "the model could not describe it")
        return Described(captions=(sentence,), made_by=self.identity.label)
