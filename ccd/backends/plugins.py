"""The user's own code as a backend: its public protocols, and an adapter for each."""

import json
import logging
import math
import os
import re
import threading
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from PIL import Image
from pydantic import ValidationError, model_validator

from ccd.backends.deps import BackendDeps
from ccd.backends.protocols import Batching, GenerativeEditor, Identity
from ccd.backends.remote.budget import DollarBudget
from ccd.backends.search.provider import WebFetcher
from ccd.backends.vlm.chat import InProcessChat, R, Tries
from ccd.core.errors import (
    OUTAGE_REMEDY,
    BudgetSpent,
    FaultCause,
    InputError,
    ItemFailure,
    Rejection,
    Unavailable,
    describe_invalid,
)
from ccd.core.files import CONFIG_FILE
from ccd.core.hashing import seed_from
from ccd.core.licences import read_licence
from ccd.core.plugins import is_plugin, load_plugin
from ccd.core.records import (
    Candidate,
    Credit,
    EditRequest,
    Hit,
    Hits,
    Picture,
    SearchRequest,
    Strategy,
)
from ccd.core.secrets import keep_secret, redact
from ccd.core.settings import Settings
from ccd.core.usage import count_model_call, current_salt
from ccd.images.codec import encode_png

T = TypeVar("T")

_SETTINGS = ("backends.editor", "backends.search", "screen.checks", "vlm.engine")
_MOST_HITS = 50
_FILE = "file:"


class ImageEditor(Protocol):
    def __call__(self, image: Image.Image, instruction: str, seed: int, /) -> Image.Image: ...


class VisionLanguageModel(Protocol):
    def __call__(
        self, prompt: str, images: list[Image.Image], schema: dict[str, Any], /
    ) -> dict[str, Any] | str:
        """An object that fits the JSON schema, or its JSON text."""


class SearchProvider(Protocol):
    def __call__(self, query: str, /) -> Iterable[Mapping[str, Any]]:
        """Hits, best first: `url` or `file`, and `licence`, `creator`, `title`, `source_url`."""


class ScreenCheck(Protocol):
    def __call__(
        self, anchor: Image.Image, twin: Image.Image, aspect: str, instruction: str, /
    ) -> str | None:
        """The reason to reject the twin, if there is one."""


def require_importable(settings: Settings, root: Path) -> None:
    values = settings.model_dump()
    for setting in _SETTINGS:
        table, key = setting.split(".")
        names = values.get(table, {}).get(key, ())
        for name in filter(is_plugin, [names] if isinstance(names, str) else names):
            Plugin(name, root, setting)


class Plugin:
    """A function, or a class that is made where it is first called, so that it may load a model."""

    def __init__(
        self, name: str, root: Path, setting: str, budget: DollarBudget | None = None
    ) -> None:
        origin = f"{root / CONFIG_FILE}: {setting}"
        self.name, self._given = name, load_plugin(name, root, origin)
        if not callable(self._given):
            raise InputError(f"{origin}: {name} is not a function, nor anything else to call.")
        at_once = getattr(self._given, "concurrency", 1)
        if not isinstance(at_once, int) or at_once < 1:
            raise InputError(f"{origin}: the concurrency of {name} must be a whole number from 1.")
        self.version = str(getattr(self._given, "version", ""))
        self.identity = Identity(name=name, settings={"version": self.version})
        on_gpu = bool(getattr(self._given, "needs_gpu", False))
        price = getattr(self._given, "price", 0)
        if not isinstance(price, int | float) or not 0 <= price < math.inf:
            raise InputError(f"{origin}: the price of {name} must be a number of dollars.")
        self._paying = partial(budget.paying, price) if budget else nullcontext
        self.batching = Batching(
            name, 2, at_once, needs_gpu=on_gpu, is_plugin=True, is_paid=price > 0, price=price
        )
        # Its own keys have names that we cannot know.
        for variable, value in os.environ.items():
            if re.search(r"KEY|TOKEN|SECRET|PASSWORD", variable, re.IGNORECASE):
                keep_secret(value.strip())
        # By default, Python would drop all that it logs below a warning.
        logger = logging.getLogger(getattr(self._given, "__module__", name))
        logger.setLevel(logger.level or logging.INFO)
        self._turns, self._making = threading.Semaphore(at_once), threading.Lock()

    @cached_property
    def _function(self) -> Any:
        return self._given() if isinstance(self._given, type) else self._given

    def _call(self, read: Callable[[Any], T], *arguments: Any) -> T:
        """`read` is guarded too, since a generator or a lazy image does its work there."""
        try:
            with self._making:
                function = self._function
            with self._turns, self._paying():
                return read(function(*arguments))
        except (ItemFailure, BudgetSpent):
            raise
        except Rejection as rejection:
            raise self._rejection(rejection.reason, "declined", rejection.detail) from None
        except Unavailable as outage:
            said = f"{self.name} cannot be used: {str(outage).rstrip('.')}. {OUTAGE_REMEDY}"
            raise Unavailable(said, FaultCause.OUTAGE) from None
        except (Exception, SystemExit) as error:
            raise self._failure(error) from None

    def _rejection(self, reason: str, otherwise: str, detail: str = "") -> Rejection:
        """The funnel counts by reason, so free text goes under one."""
        is_slug = re.fullmatch(r"[a-z][a-z0-9_]{0,39}", str(reason))
        return Rejection(reason if is_slug else otherwise, f"{self.name} says: {detail or reason}")

    def _failure(self, error: BaseException) -> ItemFailure:
        own = error.__traceback__ and error.__traceback__.tb_next
        told = "".join(traceback.format_exception(type(error), error, own)) if own else ""
        said = " ".join(redact(f"{type(error).__name__}: {error}").split())[:300]
        return ItemFailure(f"{redact(told)}{self.name} raised {said}")

    def _nonsense(self, answer: object, wanted: str) -> ItemFailure:
        return ItemFailure(f"{self.name} returned {type(answer).__name__}, not {wanted}")


class PluginEditor(Plugin, GenerativeEditor):
    def __init__(self, name: str, deps: BackendDeps) -> None:
        super().__init__(name, deps.root, "backends.editor", deps.budget)
        self._pictures = deps.pictures

    def edit(self, request: EditRequest) -> Candidate:
        seed = seed_from(request.anchor_id, request.strategy, request.attempt, current_salt())
        data = self._draw(request.anchor, request.prompt, seed)
        return Candidate(blob=self._pictures.blobs.put(data), made_by=self.name, seed=seed)

    def self_test(self, picture: Picture) -> str:
        self._draw(picture, "Make the circle blue.", 0)
        return f"{self.name} drew an image"

    def _draw(self, picture: Picture, instruction: str, seed: int) -> bytes:
        count_model_call()
        # A copy, since decoded images are shared and the function may draw on its own.
        return self._call(self._encoded, self._pictures.open(picture).copy(), instruction, seed)

    def _encoded(self, image: object) -> bytes:
        if not isinstance(image, Image.Image):
            raise self._nonsense(image, "a Pillow image")
        return encode_png(image.convert("RGBA" if image.has_transparency_data else "RGB"))


class PluginChat(Plugin, InProcessChat):
    def __init__(self, deps: BackendDeps) -> None:
        self._deps, settings = deps, deps.settings.vlm
        super().__init__(settings.engine, deps.root, "vlm.engine", deps.budget)
        affecting = {"version": self.version, "max_pixels": settings.max_pixels}
        self.identity = Identity(name=self.name, table="vlm", settings=affecting)

    def _generate(self, images: list[Image.Image], tries: Tries[R]) -> R:
        asked = tries.asked
        prompt = f"{asked.instructions}\n{asked.task}".strip()
        count_model_call()
        text = self._call(self._text, prompt, [image.copy() for image in images], asked.schema)
        return tries.read(text, "stop")

    def _text(self, answer: object) -> str:
        if not isinstance(answer, str | dict):
            raise self._nonsense(answer, "a dict or its JSON text")
        return answer if isinstance(answer, str) else json.dumps(answer)


class _Found(Credit):
    licence: str | None = None  # type: ignore[assignment]
    url: str | None = None
    file: Path | None = None

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if bool(self.url) == bool(self.file) or (self.url or "").startswith(_FILE):
            raise ValueError("give either url or file")
        return self


class _FileOrWebFetcher(WebFetcher):
    def fetch(self, ref: str) -> Candidate:
        if not ref.startswith(_FILE):
            return super().fetch(ref)
        try:
            data = (self._deps.root / ref.removeprefix(_FILE)).read_bytes()
        except (OSError, ValueError) as error:
            raise ItemFailure(f"the hit cannot be read: {error}") from None
        return Candidate(blob=self._deps.pictures.blobs.put(data), made_by="file")


class PluginSearcher(Plugin):
    ranks_by_likeness = False

    def __init__(self, name: str, deps: BackendDeps) -> None:
        super().__init__(name, deps.root, "backends.search", deps.budget)
        self.fetcher, self._root = _FileOrWebFetcher(deps), deps.root

    def search(self, request: SearchRequest) -> Hits:
        if not (hits := self._call(self._hits, request.query)):
            raise Rejection("no_match", f'{self.name} has nothing for "{request.query}"')
        return Hits(hits=hits)

    def self_test(self, picture: Picture) -> str:
        return f'{len(self._call(self._hits, "cat"))} hits for "cat"'

    def _hits(self, answer: object) -> tuple[Hit, ...]:
        if not isinstance(answer, Iterable) or isinstance(answer, str | Mapping):
            raise self._nonsense(answer, "a list of hits")
        return tuple(map(self._hit, islice(answer, _MOST_HITS)))

    def _hit(self, given: object) -> Hit:
        try:
            found = _Found.model_validate(given)
        except ValidationError as error:
            raise ItemFailure(f"{self.name} gave a bad hit ({describe_invalid(error)})") from None
        ref = name = found.url or ""
        if file := found.file:
            # So that the workspace can be moved, and no path reaches a release.
            file = file.relative_to(self._root) if file.is_relative_to(self._root) else file
            ref, name = _FILE + file.as_posix(), file.name
        stated = found.model_dump(exclude={"url", "file", "licence"})
        credit = Credit(licence=read_licence(found.licence), **stated)
        return Hit(provider=self.name, ref=ref, name=found.title or name, credit=credit)


class PluginCheck(Plugin):
    def require_pass(self, anchor: Image.Image, twin: Image.Image, strategy: Strategy) -> None:
        change = (strategy.aspect, strategy.instruction)
        if reason := self._call(self._reason, anchor.copy(), twin.copy(), *change):
            raise self._rejection(reason, "screen_check")

    def _reason(self, answer: object) -> str | None:
        if answer is None or (isinstance(answer, str) and answer):
            return answer
        raise self._nonsense(answer, "a reason or None")
