"""The backend for each of the paper's roles, as `ccd.toml` chooses it, and the steps they serve."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

from ccd.backends.edit.local import LocalEditor
from ccd.backends.edit.remote import RemoteEditor
from ccd.backends.plugins import PluginEditor, PluginSearcher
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
from ccd.core.files import CONFIG_FILE
from ccd.core.hashing import digest
from ccd.core.plugins import is_plugin
from ccd.core.records import UNCHECKED, Abilities
from ccd.core.settings import Gate
from ccd.core.taxonomy import load_taxonomy
from ccd.engine.steps import Context, Step, Steps, steps_for
from ccd.pipeline.settings import TwinSettings
from ccd.pipeline.stages import STAGES, of_each_stage

B = TypeVar("B")
V = TypeVar("V", bound=VlmRole)
Choices = dict[str, Callable[["TwinBackends"], B]]


class TwinBackends(Steps):
    settings: TwinSettings

    def _make_steps(self, context: Context) -> list[Step]:
        settings, deps = self.settings, self.deps
        self.pool_index, self.taxonomy = context.pool_index, load_taxonomy(deps.root)
        chosen = settings.backends
        self.describer = self._make("describer", chosen.describer, DESCRIBERS)
        self.proposer = self._make("proposer", chosen.proposer, PROPOSERS)
        self.editor = self._make("editor", chosen.editor, EDITORS, PluginEditor)
        self.checker = self._make("checker", chosen.checker, CHECKERS)
        self.captioner = self._make("captioner", chosen.captioner, CAPTIONERS)
        searchers = {n: self._make("search", n, SEARCHERS, PluginSearcher) for n in chosen.search}
        self.searchers = {name: searcher for name, searcher in searchers.items() if searcher}
        editor = {"editor": self.editor} if self.editor else {}
        self.backends = {"captioner": self.captioner, **editor, **self.searchers}
        return [step for steps in of_each_stage("steps").values() for step in steps(self)]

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
        return role(self.shared_chat(), self.deps.prompts, self.taxonomy, self.deps.receipts)

    def abilities(self, licence: str) -> Abilities:
        editor = self.editor if self.settings.may_edit(licence) else None
        return Abilities(
            operations=editor.operations if editor else (),
            free_edits=bool(editor and editor.follows_any_instruction),
            pool_search="pool" in self.searchers,
            web_search=bool(self.searchers.keys() - {"pool"}),
        )

    @cached_property
    def plan_hash(self) -> str:
        """Changes whenever a finished group might now be planned differently."""
        review = self.settings.review
        return digest(
            self.settings.model_dump(include={"backends", "strategies", "licences", "screen"}),
            [(review.share(gate), review.of(gate)) for gate in Gate],
            self.taxonomy,
            self.fingerprint,
        )


class TwinContext(Context):
    STAGES = STAGES
    settings: TwinSettings

    def make_steps(self) -> TwinBackends:
        return TwinBackends(self)

    @property
    def steps(self) -> TwinBackends:
        return cast(TwinBackends, steps_for(self))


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
