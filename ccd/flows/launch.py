"""Runs a build under Prefect, without the user starting anything."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ccd.flows.local_server import LocalServer
from ccd.pipeline.engine.build import Build, BuildResult
from ccd.pipeline.engine.work import NeedsWorkers, NoWorkers
from ccd.pipeline.errors import Unavailable
from ccd.pipeline.progress import Progress


def launch(build: Build, progress: Progress) -> BuildResult:
    # A build with no batch to run ends sooner than Prefect starts.
    with suppress(NeedsWorkers):
        return build.run(NoWorkers())
    progress.start("Starting Prefect", None)
    with _own_server() if not os.environ.get("PREFECT_API_URL") else _users_server():
        from ccd.flows.build_flow import run_as_flow

        return run_as_flow(build)


@contextmanager
def _without_prefect_logs() -> Iterator[None]:
    """Prefect logs each batch, and a traceback for each error that we explain ourselves."""
    logger = logging.getLogger("prefect")
    handlers, propagates = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [logging.NullHandler()], False
    muted = [logging.getLogger(f"prefect.{name}") for name in ("flow_runs", "task_runs")]
    for child in muted:
        child.disabled = True
    try:
        yield
    finally:
        logger.handlers, logger.propagate = handlers, propagates
        for child in muted:
            child.disabled = False


@contextmanager
def _own_server() -> Iterator[None]:
    with LocalServer() as server:
        # Prefect's import overlaps the server's start.
        from prefect import settings
        from prefect.events.worker import EventsWorker

        import ccd.flows.build_flow  # noqa: F401

        server.wait_until_ready()
        ours: dict[Any, Any] = {
            settings.PREFECT_API_URL: server.url,
            settings.PREFECT_API_AUTH_STRING: server.auth,
            settings.PREFECT_API_KEY: None,
            settings.PREFECT_LOGGING_TO_API_ENABLED: False,
        }
        with settings.temporary_settings(ours), _without_prefect_logs():
            try:
                yield
            finally:
                EventsWorker.drain_all()


@contextmanager
def _users_server() -> Iterator[None]:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if client.api_healthcheck():
            raise Unavailable(
                "The Prefect server in PREFECT_API_URL does not answer. Start it, or unset the "
                "variable to build without it."
            )
    with _without_prefect_logs():
        yield
