"""The short questions that SmolVLM answers reliably, with SigLIP as a second opinion."""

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
# On six edited pairs, things that were replaced fell by 0.029 or more; others by 0.024 at most.
_CLEAR_FALL = 0.028


class Questions:
    def __init__(self, models: SmallModels, prompts: Prompts) -> None:
        self._model = models.questioner
        self._matcher = models.text_matcher
        self._prompts = prompts

    def shows(self, picture: Picture, thing: str) -> float:
        return self._model.yes(picture, self._prompts.render("ask_presence", thing=thing))

    def colours(self, picture: Picture, subject: str, wearer: str | None) -> dict[str, float]:
        question = self._prompts.render("ask_colour", subject=subject, wearer=wearer)
        return self._model.choose(picture, question, _COLOURS)

    def fall(self, thing: str, here: Picture, there: Picture) -> float:
        text = f"a photo of {thing}"
        return self._matcher.match(here, text) - self._matcher.match(there, text)

    def is_only_in(self, thing: str, here: Picture, there: Picture) -> bool:
        return self.fall(thing, here, there) > _CLEAR_FALL and self.shows(here, thing) > SHOWN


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
