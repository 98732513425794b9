"""Opens a build, and finds its Prefect server. Importing this does not import Prefect."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ccd.annotation.sync import Sync
from ccd.core.errors import InputError, Unavailable
from ccd.core.progress import Progress
from ccd.core.secrets import keep_secret
from ccd.engine.build import Build, BuildOptions
from ccd.recipes import of_workspace, settings_of
from ccd.servers.prefect import served_prefect
from ccd.store.ledger import Ledger
from ccd.store.workspace import Workspace


def prepare_build(
    workspace: Workspace, ledger: Ledger, options: BuildOptions, progress: Progress
) -> Build:
    settings = settings_of(workspace)
    has_reviews = settings.review.tool != "none"
    reviews = Sync(workspace, settings, ledger, progress) if has_reviews else None
    return of_workspace(workspace).build(workspace, ledger, options, progress, reviews)


def has_lasting_server(workspace: Workspace) -> bool:
    return bool(os.environ.get("PREFECT_API_URL") or served_prefect(workspace))


@contextmanager
def using(api: str, login: str) -> Iterator[None]:
    from prefect import settings

    ours: dict[Any, Any] = {
        settings.PREFECT_API_URL: api,
        settings.PREFECT_API_AUTH_STRING: keep_secret(login),
        settings.PREFECT_API_KEY: None,
        settings.PREFECT_UI_URL: api.removesuffix("/api"),
    }
    with settings.temporary_settings(ours):
        yield


@contextmanager
def using_lasting_server(workspace: Workspace) -> Iterator[None]:
    """The server in PREFECT_API_URL, or else the workspace's own."""
    if os.environ.get("PREFECT_API_URL"):
        _require_answer("in PREFECT_API_URL", "Start it, or unset the variable.")
        yield
    elif own := served_prefect(workspace):
        with using(own.api, own.login):
            _require_answer(f"at {own.url}", "Wait until `ccd serve prefect` says it is ready.")
            yield
    else:
        raise Unavailable(
            "No Prefect server is running for this workspace. Start one with "
            "`ccd serve prefect DIR`, or name your own in PREFECT_API_URL."
        )


def _require_answer(place: str, remedy: str) -> None:
    import httpx
    from prefect import get_client

    try:
        # Unlike the health check, this needs the login.
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (401, 403):
            raise InputError(
                f"The Prefect server {place} refuses the login. Set PREFECT_API_AUTH_STRING, or "
                "PREFECT_API_KEY for Prefect Cloud."
            ) from None
        raise Unavailable(f"The Prefect server {place} does not answer. {remedy}") from None


@contextmanager
def muted(*names: str) -> Iterator[None]:
    """Keeps these loggers off the terminal. A run's logs still reach Prefect."""
    with ExitStack() as restoring:
        for logger in map(logging.getLogger, names):
            restoring.callback(setattr, logger, "handlers", logger.handlers)
            restoring.callback(setattr, logger, "propagate", logger.propagate)
            kept = [each for each in logger.handlers if not isinstance(each, logging.StreamHandler)]
            logger.handlers, logger.propagate = [logging.NullHandler(), *kept], False
        yield
