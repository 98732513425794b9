"""Turns a captioned photo corpus into a contrastive image-text retrieval benchmark.

The names below are the whole public interface; docs/python.md describes them.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ccd.api import (
        CcdError,
        EmbeddingModel,
        ImageEditor,
        Rejection,
        ScreenCheck,
        SearchProvider,
        Unavailable,
        VisionLanguageModel,
        build,
        evaluate,
        load_release,
        status,
    )

__all__ = [
    "CcdError",
    "EmbeddingModel",
    "ImageEditor",
    "Rejection",
    "ScreenCheck",
    "SearchProvider",
    "Unavailable",
    "VisionLanguageModel",
    "build",
    "evaluate",
    "load_release",
    "status",
]


def __getattr__(name: str) -> object:
    # Loading on first use keeps `ccd --help` quick.
    if name in __all__:
        from ccd import api

        return getattr(api, name)
    raise AttributeError(f"module 'ccd' has no attribute '{name}'")
