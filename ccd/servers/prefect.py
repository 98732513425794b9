"""Finds a workspace's Prefect server, or runs its own. Importing this does not import Prefect.

Prefect's ephemeral server would give up on a slow first start, and outlive a killed build. Our
own is waited for as long as it lives, and ends when the pipe from its parent closes.
"""

import asyncio
import gc
import os
import secrets
import socket
import sqlite3
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx
from platformdirs import user_cache_path
from pydantic import Field

from ccd.core.environment import PREFECT_QUIET
from ccd.core.errors import InputError, Unavailable
from ccd.core.files import write_atomically
from ccd.core.progress import Progress
from ccd.core.secrets import keep_secret
from ccd.servers.processes import LOOPBACK, RunningServer, free_port, running
from ccd.store.workspace import ServerAccount, Workspace, is_locked, locked

_USUAL_PORT = 4200


class OwnPrefect(ServerAccount):
    folder = "prefect"
    remedy = "Delete it; `ccd serve prefect` makes a new one."
    login: str = Field(repr=False)

    @property
    def api(self) -> str:
        return f"{self.url}/api"

    def notice(self, workspace: Workspace) -> str:
        return f"Prefect shows this build at {self.url}. Its login is in {self.file(workspace)}."


def own_folder(workspace: Workspace) -> Path:
    folder = workspace.root / OwnPrefect.folder
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def served_prefect(workspace: Workspace) -> OwnPrefect | None:
    """While `ccd serve prefect` runs. Its lock tells, since a port may now belong to anything."""
    is_known = os.access(OwnPrefect.file(workspace), os.R_OK)
    is_served = is_known and is_locked(own_folder(workspace) / "server.lock")
    return OwnPrefect.load(workspace) if is_served else None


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


@contextmanager
def using_any_server(
    workspace: Workspace, progress: Progress, meanwhile: Callable[[], object]
) -> Iterator[None]:
    """A lasting one, or else one that is started for this build while `meanwhile` runs."""
    with ExitStack() as stack:
        if has_lasting_server(workspace):
            stack.enter_context(using_lasting_server(workspace))
        else:
            account = stack.enter_context(prefect_for_a_build(workspace, meanwhile)).account
            stack.enter_context(using(account.api, account.login))
            progress.say(account.notice(workspace))
        yield


def _require_answer(place: str, remedy: str) -> None:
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
def serving_prefect(
    workspace: Workspace, port: int | None, progress: Progress
) -> Iterator[RunningServer[OwnPrefect]]:
    folder = own_folder(workspace)
    busy = InputError(f"Prefect is already running for {workspace.root}.")
    if served_prefect(workspace):
        raise busy
    if is_locked(folder / "history.lock"):
        progress.say("A build has started Prefect for itself. This takes over when the build ends.")
    # A build that looks for the server holds its lock for an instant.
    with (
        locked(folder / "history.lock", busy, wait=-1),
        locked(folder / "server.lock", busy, wait=1),
    ):
        port = free_port(LOOPBACK, port, OwnPrefect.load(workspace), _USUAL_PORT)
        progress.say("Starting Prefect. The first start takes up to a minute.")
        with _launched(workspace, port) as server:
            yield server


@contextmanager
def prefect_for_a_build(
    workspace: Workspace, meanwhile: Callable[[], object]
) -> Iterator[RunningServer[OwnPrefect]]:
    """On any free port, so that no schedule takes it for a lasting one."""
    busy = Unavailable("`ccd serve prefect` is starting. Build again once it says it is ready.")
    with locked(own_folder(workspace) / "history.lock", busy, wait=1), ExitStack() as stack:
        try:
            server = stack.enter_context(_launched(workspace, 0, meanwhile))
        except Unavailable as error:
            raise Unavailable(
                f"Prefect did not start. {error} If its history is damaged, delete "
                f"{own_folder(workspace)}, which holds no work."
            ) from None
        yield server


def _login(workspace: Workspace, port: int) -> str:
    """The file keeps the address of the lasting server, which a build's own does not replace."""
    # Whoever can change a deployment can run code as this user, so even loopback needs a login.
    earlier = OwnPrefect.load(workspace)
    login = earlier.login if earlier else f"ccd:{secrets.token_urlsafe(18)}"
    if port or not earlier:
        OwnPrefect(url=f"http://{LOOPBACK}:{port or _USUAL_PORT}", login=login).save(workspace)
    return login


@contextmanager
def _launched(
    workspace: Workspace, port: int, meanwhile: Callable[[], object] = tuple
) -> Iterator[RunningServer[OwnPrefect]]:
    folder, login = own_folder(workspace), _login(workspace, port)
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("PREFECT_")}
    with socket.create_server((LOOPBACK, port)) as listener:
        account = OwnPrefect(url=f"http://{LOOPBACK}:{listener.getsockname()[1]}", login=login)
        own = {
            "PREFECT_HOME": str(folder),
            "PREFECT_API_URL": account.api,
            "PREFECT_SERVER_API_AUTH_STRING": account.login,
            # A relative address also works through an SSH tunnel on another port.
            "PREFECT_SERVER_UI_API_URL": "/api",
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        }
        if not port:
            # A build uses no blocks, and registering their types would take a second.
            own["PREFECT_SERVER_REGISTER_BLOCKS_ON_START"] = "false"
            own["PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION"] = "false"
        # -P keeps the user's own modules, in the current folder, from shadowing ours.
        command = [sys.executable, "-P", "-m", __name__, listener.fileno()]
        log, health = folder / "server.log", f"{account.api}/health"
        environment = inherited | PREFECT_QUIET | own
        with running(command, environment, log, health, listener, meanwhile) as child:
            yield RunningServer(child, account, log)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _start_from_blank_database(database: Path) -> None:
    """Prefect's migrations take most of a first start, so their result is kept for the next."""
    blank = user_cache_path("ccd") / f"prefect-{version('prefect')}.db"
    if blank.is_file():
        write_atomically(database, blank.read_bytes())
        return
    from prefect.server.database import provide_database_interface

    asyncio.run(provide_database_interface().create_db())
    with suppress(OSError), closing(sqlite3.connect(database)) as migrated:
        write_atomically(blank, migrated.serialize())


def _serve(descriptor: int) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Prefect's imports leave nothing to free, and walking them takes a fifth of the start.
    gc.disable()
    if not (database := Path(os.environ["PREFECT_HOME"], "prefect.db")).exists():
        _start_from_blank_database(database)
    import uvicorn
    from prefect.server.api.server import create_app

    config = uvicorn.Config(create_app(), log_level="error", timeout_graceful_shutdown=1)
    gc.freeze()
    gc.enable()
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
