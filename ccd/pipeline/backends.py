"""The backend for each of the paper's roles, as `ccd.toml` chooses it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from ccd.backends.deps import BackendDeps
from ccd.backends.edit.local import LocalEditor
from ccd.backends.edit.remote import RemoteEditor
from ccd.backends.plugins import PluginCheck, PluginEditor, PluginSearcher
from ccd.backends.protocols import Captioner, Checker, Describer, Editor, Proposer, Searcher
from ccd.backends.rules.captioner import RuleCaptioner
from ccd.backends.rules.checker import SmallModelChecker
from ccd.backends.rules.editor import PixelEditor
from ccd.backends.rules.proposer import GroundedProposer
from ccd.backends.rules.questions import SmallDescriber
from ccd.backends.search.google import Google, is_closed
from ccd.backends.search.openverse import Openverse
from ccd.backends.search.pool import PoolSearcher
from ccd.backends.search.wikimedia import Wikimedia
from ccd.backends.vlm.captioner import VlmCaptioner
from ccd.backends.vlm.checker import VlmChecker
from ccd.backends.vlm.roles import VlmDescriber, VlmProposer, VlmRole
from ccd.core.errors import InputError
from ccd.core.plugins import is_plugin
from ccd.core.records import UNCHECKED, Abilities
from ccd.core.settings import CONFIG_FILE
from ccd.core.taxonomy import load_taxonomy
from ccd.engine.steps import Steps
from ccd.pipeline.settings import TwinSettings

B = TypeVar("B")
V = TypeVar("V", bound=VlmRole)


class TwinBackends:
    def __init__(self, steps: Steps, settings: TwinSettings, pool_index: str | None) -> None:
        self._chat, self.deps, self.settings = steps.shared_chat, (deps := steps.deps), settings
        self.pictures, self.pool_index = deps.pictures, pool_index
        self.taxonomy = load_taxonomy(deps.root)
        chosen = settings.backends
        self.describer: Describer = DESCRIBERS.make(chosen.describer, self)
        self.proposer: Proposer = PROPOSERS.make(chosen.proposer, self)
        self.editor: Editor | None = EDITORS.make(chosen.editor, self)
        self.checker: Checker | None = CHECKERS.make(chosen.checker, self)
        self.captioner: Captioner = CAPTIONERS.make(chosen.captioner, self)
        self.searchers: dict[str, Searcher] = {
            name: searcher for name in chosen.search if (searcher := SEARCHERS.make(name, self))
        }
        self.checks = [
            PluginCheck(n, deps.root, "screen.checks", deps.budget) for n in settings.screen.checks
        ]

    def vlm(self, role: type[V]) -> V:
        return role(self._chat(), self.deps.prompts, self.taxonomy, self.deps.receipts)

    def abilities(self, licence: str) -> Abilities:
        editor = self.editor if self.settings.may_edit(licence) else None
        return Abilities(
            operations=editor.operations if editor else (),
            free_edits=bool(editor and editor.follows_any_instruction),
            pool_search="pool" in self.searchers,
            web_search=bool(self.searchers.keys() - {"pool"}),
        )


@dataclass(frozen=True)
class Choices(Generic[B]):
    setting: str
    makers: dict[str, Callable[[TwinBackends], B]]
    plugin: Callable[[str, BackendDeps], B] | None = None

    def make(self, name: str, chosen: TwinBackends) -> B:
        if self.plugin and is_plugin(name):
            return self.plugin(name, chosen.deps)
        if name not in self.makers:
            own = ", or your own module:attribute" * bool(self.plugin)
            raise InputError(
                f"{chosen.deps.root / CONFIG_FILE}: backends.{self.setting} cannot be '{name}'. "
                f"Choose from: {', '.join(self.makers)}{own}."
            )
        return self.makers[name](chosen)


def _pool(chosen: TwinBackends) -> PoolSearcher | None:
    index = chosen.pool_index
    return PoolSearcher(chosen.deps, index, chosen.settings.min_likeness) if index else None


def _vlm_captioner(chosen: TwinBackends) -> VlmCaptioner:
    captioner = chosen.vlm(VlmCaptioner)
    captioner.is_checked = chosen.checker is not None
    return captioner


DESCRIBERS: Choices[Describer] = Choices(
    "describer",
    {
        "small-models": lambda p: SmallDescriber(p.deps.models, p.deps.prompts),
        "vlm": lambda p: p.vlm(VlmDescriber),
    },
)
PROPOSERS: Choices[Proposer] = Choices(
    "proposer",
    {
        "grounded": lambda p: GroundedProposer(p.deps.models, p.pictures, p.deps.prompts),
        "vlm": lambda p: p.vlm(VlmProposer),
    },
)
EDITORS: Choices[Editor | None] = Choices(
    "editor",
    {
        "pixel": lambda p: PixelEditor(
            p.deps.models, p.pictures, p.settings.strategies.pixel_edits
        ),
        "diffusers": lambda p: LocalEditor(p.deps),
        "url": lambda p: RemoteEditor(p.deps, is_own_server=True),
        "hosted": lambda p: RemoteEditor(p.deps, is_own_server=False),
        "none": lambda p: None,
    },
    PluginEditor,
)
CHECKERS: Choices[Checker | None] = Choices(
    "checker",
    {
        "small-models": lambda p: SmallModelChecker(
            p.deps.models, p.pictures, p.deps.prompts, p.settings.min_likeness
        ),
        "vlm": lambda p: p.vlm(VlmChecker),
        UNCHECKED: lambda p: None,
    },
)
CAPTIONERS: Choices[Captioner] = Choices(
    "captioner", {"rules": lambda p: RuleCaptioner(), "vlm": _vlm_captioner}
)
SEARCHERS: Choices[Searcher | None] = Choices(
    "search",
    {
        "pool": _pool,
        "openverse": lambda p: Openverse(p.deps),
        "wikimedia": lambda p: Wikimedia(p.deps),
        "google": lambda p: None if is_closed(p.settings) else Google(p.deps),
    },
    PluginSearcher,
)
