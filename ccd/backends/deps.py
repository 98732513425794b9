"""What backends are made from."""

import threading

from ccd.backends.models.small_models import SmallModels
from ccd.backends.remote.budget import DollarBudget
from ccd.core.prompts import Prompts
from ccd.core.settings import Settings
from ccd.store.model_cache import ModelCache
from ccd.store.pictures import BlobStore, Pictures, Thumbnails
from ccd.store.receipts import Receipts, Spending
from ccd.store.workspace import Workspace


class BackendDeps:
    """Making a backend loads no model and opens no connection."""

    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self.root, self.settings = workspace.root, settings
        self.thumbnails = Thumbnails(workspace.thumbnails)
        self.pictures = Pictures(BlobStore(workspace.blobs), self.thumbnails)
        self.prompts = Prompts(self.root)
        seen = ModelCache(workspace.observations)
        self.models = SmallModels(settings.models, self.root, self.pictures, seen)
        self.budget = DollarBudget(Spending(self.root), settings.budget.dollars)
        self.receipts = Receipts(self.root)
        # Set on Ctrl-C, so that a batch on another thread ends after its current item.
        self.stopping = threading.Event()
