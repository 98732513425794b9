"""Turns a captioned photo corpus into a contrastive image-text retrieval benchmark.

The names below are the whole public interface; docs/python.md describes them.
"""

# ruff: noqa: F403, F405
from typing import TYPE_CHECKING

__all__ = ["audit", "build", "evaluate", "export", "init", "load_release", "status", "verify"]
__all__ += ["CcdError", "MmirRelease", "Release", "Row", "TwinGroup"]
# For a backend or a model of one's own.
__all__ += ["EmbeddingModel", "ImageEditor", "ScreenCheck", "SearchProvider", "VisionLanguageModel"]
__all__ += ["Rejection", "Unavailable"]

if TYPE_CHECKING:
    from ccd.api import *
else:

    def __getattr__(name: str) -> object:
        # Loading on first use keeps `ccd --help` quick.
        if name in __all__:
            from ccd import api

            return getattr(api, name)
        raise AttributeError(f"module 'ccd' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
