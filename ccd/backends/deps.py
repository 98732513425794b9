"""What backends are made from."""

import threading
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ccd.backends.models.small_models import SmallModels
from ccd.backends.plugins import PluginChat
from ccd.backends.remote.budget import DollarBudget
from ccd.backends.vlm.chat import Chat
from ccd.backends.vlm.local import LocalChat
from ccd.backends.vlm.server import ServerChat
from ccd.core.prompts import Prompts
from ccd.core.settings import Settings
from ccd.store.pictures import Pictures
from ccd.store.receipts import Receipts
from ccd.store.spending import Spending


@dataclass
class BackendDeps:
    """Making a backend loads no model and opens no connection."""

    root: Path
    settings: Settings
    pictures: Pictures
    prompts: Prompts
    models: SmallModels
    # Set on Ctrl-C, so that a batch on another thread ends after its current item.
    stopping: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.budget = DollarBudget(Spending(self.root), self.settings.budget.dollars)
        self.receipts = Receipts(self.root)

    @cached_property
    def chat(self) -> Chat:
        """One for all roles, so that they share its slots or its weights."""
        settings = self.settings.vlm
        if settings.engine == "server":
            paying = (self.budget, self.settings.budget.bill_to)
            return ServerChat(settings, self.pictures, self.prompts, *paying, self.stopping)
        if settings.engine == "transformers":
            return LocalChat(settings, self.root, self.pictures, self.prompts)
        return PluginChat(settings, self.root, self.pictures, self.prompts, self.budget)
