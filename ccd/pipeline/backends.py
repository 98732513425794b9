"""The backend for each of the paper's roles, as `ccd.toml` chooses it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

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
Choices = dict[str, Callable[["TwinBackends"], B]]


class TwinBackends:
    def __init__(self, steps: Steps, settings: TwinSettings, pool_index: str | None) -> None:
        self._chat, self.by_products = steps.shared_chat, steps.by_products
        self.deps = deps = steps.deps
        self.settings, self.pictures, self.pool_index = settings, deps.pictures, pool_index
        self.taxonomy = load_taxonomy(deps.root)
        chosen = settings.backends
        self.describer = self._make("describer", chosen.describer, DESCRIBERS)
        self.proposer = self._make("proposer", chosen.proposer, PROPOSERS)
        self.editor = self._make("editor", chosen.editor, EDITORS, PluginEditor)
        self.checker = self._make("checker", chosen.checker, CHECKERS)
        self.captioner = self._make("captioner", chosen.captioner, CAPTIONERS)
        searchers = {n: self._make("search", n, SEARCHERS, PluginSearcher) for n in chosen.search}
        self.searchers = {name: searcher for name, searcher in searchers.items() if searcher}
        self.checks = [
            PluginCheck(n, deps.root, "screen.checks", deps.budget) for n in settings.screen.checks
        ]

    def _make(self, setting: str, name: str, choices: Choices[B], plugin: Any = None) -> B:
        if plugin and is_plugin(name):
            return cast(B, plugin(name, self.deps))
        if name not in choices:
            raise InputError(
                f"{self.deps.root / CONFIG_FILE}: backends.{setting} cannot be '{name}'. Choose "
                f"from: {', '.join(choices)}{', or your own module:attribute' * bool(plugin)}."
            )
        return choices[name](self)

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


def _pool(chosen: TwinBackends) -> PoolSearcher | None:
    index = chosen.pool_index
    return PoolSearcher(chosen.deps, index, chosen.settings.min_likeness) if index else None


def _vlm_captioner(chosen: TwinBackends) -> VlmCaptioner:
    captioner = chosen.vlm(VlmCaptioner)
    captioner.is_checked = chosen.checker is not None
    return captioner


DESCRIBERS: Choices[Describer] = {
    "small-models": lambda p: SmallDescriber(p.deps.models, p.deps.prompts),
    "vlm": lambda p: p.vlm(VlmDescriber),
}
PROPOSERS: Choices[Proposer] = {
    "grounded": lambda p: GroundedProposer(p.deps.models, p.pictures, p.deps.prompts),
    "vlm": lambda p: p.vlm(VlmProposer),
}
EDITORS: Choices[Editor | None] = {
    "pixel": lambda p: PixelEditor(p.deps.models, p.pictures, p.settings.strategies.pixel_edits),
    "diffusers": lambda p: LocalEditor(p.settings.edit, p.deps),
    "url": lambda p: RemoteEditor(p.settings.edit, p.deps, is_own_server=True),
    "hosted": lambda p: RemoteEditor(p.settings.edit, p.deps, is_own_server=False),
    "none": lambda p: None,
}
CHECKERS: Choices[Checker | None] = {
    "small-models": lambda p: SmallModelChecker(
        p.deps.models, p.pictures, p.deps.prompts, p.settings.min_likeness
    ),
    "vlm": lambda p: p.vlm(VlmChecker),
    UNCHECKED: lambda p: None,
}
CAPTIONERS: Choices[Captioner] = {"rules": lambda p: RuleCaptioner(), "vlm": _vlm_captioner}
SEARCHERS: Choices[Searcher | None] = {
    "pool": _pool,
    "openverse": lambda p: Openverse(p.deps),
    "wikimedia": lambda p: Wikimedia(p.deps),
    "google": lambda p: None if is_closed(p.settings) else Google(p.deps),
}
