"""The backends and steps of one build, made anew from plain data in any process."""

import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from PIL import Image
from pydantic import Field
from pydantic_core import to_jsonable_python

from ccd.backends.deps import BackendDeps
from ccd.backends.plugins import PluginChat
from ccd.backends.protocols import Backend, Batching, Identity
from ccd.backends.vlm.chat import Chat
from ccd.backends.vlm.local import LocalChat
from ccd.backends.vlm.server import ServerChat
from ccd.core.hashing import digest
from ccd.core.providers import provider_at
from ccd.core.records import Picture, Record
from ccd.core.settings import Settings
from ccd.core.stages import Stages
from ccd.core.taxonomy import ASPECTS, TAXONOMY_FILE
from ccd.core.text_files import read_toml
from ccd.corpus.probe import Probe
from ccd.engine.settings_file import parse_settings
from ccd.images.codec import with_long_side
from ccd.images.same_picture import inner_hashes
from ccd.store.cache import Maker, borders_request, encoding_request
from ccd.store.ledger import Ledger
from ccd.store.workspace import Workspace


class Context(Record):
    """All that a worker needs to know. `run` keeps one build's steps from serving the next."""

    STAGES: ClassVar[Stages]

    root: Path
    settings: Settings
    run: str = Field(default_factory=lambda: uuid.uuid4().hex)
    # The blob that lists a local pool's images, once it has been read.
    pool_index: str | None = None
    # The settings that ccd.toml states, and those that follow from its profile, as `table.key`.
    stated: tuple[str, ...] = ()
    of_profile: tuple[str, ...] = ()

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        kind: Any = cls.model_fields["settings"].annotation
        values = read_toml(workspace.config)
        settings = parse_settings(kind, values, str(workspace.config))
        named = {"stated": _names(values), "of_profile": _names(kind.implied_by(values))}
        return cls(root=workspace.root, settings=settings, **named)

    @classmethod
    def without_ingest(cls, workspace: Workspace, ledger: Ledger) -> Self:
        """For work that does not read the pool again, and so takes the last build's index."""
        context = cls.of(workspace)
        index = ledger.db.get_meta("pool_index") if dict(context.settings).get("pool") else None
        return context.model_copy(update={"pool_index": index})

    @abstractmethod
    def make_steps(self) -> "Steps": ...


def _names(tables: dict[str, Any]) -> tuple[str, ...]:
    keyed = ((table, keys) for table, keys in tables.items() if isinstance(keys, dict))
    return tuple(f"{table}.{key}" for table, keys in keyed for key in keys)


@dataclass(frozen=True)
class Step:
    name: str
    identity: Identity
    batching: Batching
    run: Callable[[Any], Record]
    # From a result to further entries for the cache.
    by_products: Callable[[Any], dict[str, str]] = lambda result: {}
    # The limit in [budget] that its requests count against.
    budget: str | None = None
    # Settings that reach the backend inside each request, by `table.key`.
    told: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, backend: Backend, run: Callable[[Any], Record], **more: Any) -> Self:
        return cls(name, backend.identity, backend.batching, run, **more)


class Steps(ABC):
    """A recipe's steps, with the backends that they call."""

    # Whether a corpus image is encoded for the release while its pixels are at hand.
    encodes_early = True
    # Whether any image comes from a step, and not from reading the sources.
    makes_images = True

    def __init__(self, context: Context) -> None:
        self.settings, self.stages = context.settings, context.STAGES
        self.deps = BackendDeps(Workspace(context.root), context.settings)
        self.pictures, self.stopping = self.deps.pictures, self.deps.stopping
        # None unless some role has asked for it.
        self.chat: Chat | None = None
        # By the name under which `ccd doctor` lists them.
        self.backends: dict[str, Backend] = {}
        self.by_name = {step.name: step for step in self._make_steps(context)}
        self.makers = {name: self._maker(step, context) for name, step in self.by_name.items()}

    @abstractmethod
    def _make_steps(self, context: Context) -> list[Step]:
        """In the order of their stages."""

    def shared_chat(self) -> Chat:
        """One for all roles, so that they share its slots or its weights."""
        engines: dict[str, Any] = {"server": ServerChat, "transformers": LocalChat}
        self.chat = self.chat or engines.get(self.settings.vlm.engine, PluginChat)(self.deps)
        return self.chat

    def _maker(self, step: Step, context: Context) -> Maker:
        """A value counts as the user's doing unless it is known to be one of ccd's defaults."""
        identity, table = step.identity, step.identity.table
        own = getattr(self.settings, table, None)
        defaults = {"provider", *_names(self.settings.model_dump())} - set(context.stated)
        values = dict(step.told)
        for role, model in identity.models.items():
            values[f"{table}.model" if table else f"models.{role}"] = model
        for key, value in identity.settings.items():
            values[f"{table}.{key}" if hasattr(own, key) else key] = value
        if provider := provider_at(getattr(own, "urls", None) or getattr(own, "url", None)).name:
            values["provider"] = provider
        if not (context.root / TAXONOMY_FILE).exists():
            defaults.add(ASPECTS)
        for name, text in identity.prompts.items():
            values[file := f"prompts/{name}.j2"] = digest(text)[:16]
            defaults |= set() if name in self.deps.prompts.own else {file}
        if step.batching.is_costly:
            values["profile"] = self.settings.profile
            defaults |= set() if defaults & values.keys() & set(context.of_profile) else {"profile"}
        return Maker(
            backend=identity.name,
            version=identity.version,
            values=to_jsonable_python(values),
            chosen=tuple(sorted(values.keys() - defaults)),
        )

    @property
    def any_is_costly(self) -> bool:
        return any(step.batching.is_costly for step in self.by_name.values())

    @property
    def fingerprint(self) -> object:
        """Changes whenever a stored answer might no longer stand."""
        return [
            (self.makers[name].id, step.batching.timeout, step.batching.max_tokens)
            for name, step in self.by_name.items()
        ]

    def take_in(self, image: Image.Image, data: bytes) -> Probe:
        """Store a corpus image."""
        if max(image.size) > (longest := self.settings.images.max_side):
            picture = self.pictures.save(image := with_long_side(image, longest))
        else:
            picture = self.pictures.save(image, data)
        self.deps.thumbnails.keep(picture.blob, image)
        return Probe(picture=picture, by_products=self.by_products(picture, image))

    def by_products(self, picture: Picture, image: Image.Image) -> dict[str, str]:
        """For the cache: all that later stages would have to decode the picture again for."""
        made = {borders_request(picture.blob): " ".join(inner_hashes(image))}
        if self.encodes_early:
            quality = self.settings.images.jpeg_quality
            jpeg = self.pictures.for_release(image, quality)
            made[encoding_request(picture.blob, quality)] = jpeg
        return made


_making = threading.Lock()
_latest: dict[str, Steps] = {}


def steps_for(context: Context) -> Steps:
    """One set for each build in each process, so that every model loads once."""
    key = context.model_dump_json()
    with _making:
        if key not in _latest:
            _latest.clear()
            _latest[key] = context.make_steps()
        return _latest[key]
