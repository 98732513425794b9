"""The backends that `ccd.toml` can name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from ccd.pipeline.backends.cpu.captioner import RuleCaptioner
from ccd.pipeline.backends.cpu.checker import SmallModelChecker
from ccd.pipeline.backends.cpu.editor import PixelEditor
from ccd.pipeline.backends.cpu.proposer import GroundedProposer
from ccd.pipeline.backends.local.models import SmallModels
from ccd.pipeline.backends.pool import PoolSearcher
from ccd.pipeline.backends.protocols import Captioner, Checker, Editor, Proposer, Searcher
from ccd.pipeline.config import CONFIG_FILE, Settings
from ccd.pipeline.errors import InputError
from ccd.pipeline.prompts import Prompts
from ccd.pipeline.store.pictures import Pictures
from ccd.pipeline.taxonomy import Taxonomy

B = TypeVar("B")


@dataclass
class Parts:
    """What backends are made from. Making one loads no model and opens no connection."""

    root: Path
    settings: Settings
    pictures: Pictures
    prompts: Prompts
    taxonomy: Taxonomy
    models: SmallModels
    pool_index: Path | None


@dataclass(frozen=True)
class Choices(Generic[B]):
    setting: str
    makers: dict[str, Callable[[Parts], B]]

    def make(self, name: str, parts: Parts) -> B:
        if name not in self.makers:
            raise InputError(
                f"{parts.root / CONFIG_FILE}: backends.{self.setting} cannot be '{name}'. "
                f"Choose from: {', '.join(self.makers)}."
            )
        return self.makers[name](parts)


def _pool(parts: Parts) -> PoolSearcher | None:
    if parts.pool_index is None:
        return None
    likeness, policy = parts.settings.screen.min_likeness, parts.settings.licences.policy
    return PoolSearcher(parts.pool_index, parts.models, parts.pictures, likeness, policy)


PROPOSERS: Choices[Proposer] = Choices(
    "proposer", {"grounded": lambda p: GroundedProposer(p.models, p.pictures, p.prompts)}
)
EDITORS: Choices[Editor | None] = Choices(
    "editor",
    {
        "pixel": lambda p: PixelEditor(p.models, p.pictures, p.settings.strategies.pixel_edits),
        "none": lambda p: None,
    },
)
CHECKERS: Choices[Checker] = Choices(
    "checker",
    {
        "small-models": lambda p: SmallModelChecker(
            p.models, p.pictures, p.prompts, p.settings.screen.min_likeness
        )
    },
)
CAPTIONERS: Choices[Captioner] = Choices("captioner", {"rules": lambda p: RuleCaptioner()})
SEARCHERS: Choices[Searcher | None] = Choices("search", {"pool": _pool})
