"""What a backend is made from, for tests that try one without a workspace."""

import threading
from types import SimpleNamespace

from ccd.core.prompts import Prompts
from ccd.store.pictures import BlobStore, Pictures


def deps_in(root, settings=None, pictures=None, **tables):
    pictures = pictures or Pictures(BlobStore(root / "blobs"))
    settings = settings or SimpleNamespace(**tables)
    parts = {"pictures": pictures, "prompts": Prompts(), "stopping": threading.Event()}
    return SimpleNamespace(root=root, settings=settings, **parts)
