"""Starts a private Label Studio for one workspace."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from ccd.annotation.connection import OwnServer
from ccd.annotation.studio import set_up
from ccd.core.errors import InputError
from ccd.core.files import TEMPLATES
from ccd.core.progress import Progress
from ccd.recipes import settings_of
from ccd.servers.processes import LOOPBACK, RunningServer, free_port, installed, isolated, running
from ccd.store.workspace import Workspace, locked

# The layouts rely on Repeater, which a later version may drop, and the add-on on its inner parts.
VERSION = "1.23.2"
_USUAL_PORT = 8080
_ADD_ON = TEMPLATES.parent / "annotation" / "add_on"


@contextmanager
def running_label_studio(
    workspace: Workspace,
    host: str | None,
    port: int | None,
    public_url: str | None,
    progress: Progress,
) -> Iterator[RunningServer[OwnServer]]:
    """What is None is as it was the last time. An empty `public_url` forgets it, and the host."""
    if url := settings_of(workspace).review.url:
        raise InputError(
            f"This workspace uses the server at {url}. Remove review.url to use its own."
        )
    if (earlier := OwnServer.load(workspace)) and public_url != "":
        host = host or earlier.host
        if not public_url and earlier.public_url != earlier.url:
            public_url = earlier.public_url
    host = host or LOOPBACK
    if public_url and urlsplit(public_url).scheme not in ("http", "https"):
        raise InputError("--public-url starts with http:// or https://.")
    if host == "0.0.0.0" and not public_url:
        raise InputError(
            "With --host 0.0.0.0, give --public-url: the address that annotators open."
        )
    folder = workspace.root / OwnServer.folder
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / "files").mkdir(exist_ok=True)
    busy = InputError(f"Label Studio is already running for {workspace.root}.")
    with locked(folder / ".lock", busy):
        port = free_port(host, port, earlier, _USUAL_PORT)
        url = f"http://{LOOPBACK if host == '0.0.0.0' else host}:{port}"
        account = OwnServer(
            url=url,
            public_url=(public_url or url).rstrip("/"),
            email="owner@ccd.localhost",
            password=earlier.password if earlier else secrets.token_urlsafe(18),
            token=earlier.token if earlier else secrets.token_hex(20),
            host=None if host == LOOPBACK else host,
        )
        account.save(workspace)
        programs = installed("label-studio", VERSION, progress)
        progress.say("Starting Label Studio. The first start takes a minute or two.")
        command = [programs / "label-studio", "start", "--no-browser", "--internal-host", host]
        command += ["--port", str(port)]
        log = folder / "server.log"
        environment = _environment(programs, folder, account)
        with running(command, environment, log, f"{account.url}/health") as process:
            set_up(workspace, settings_of(workspace), progress)
            yield RunningServer(process, account, log)


def _environment(programs: Path, folder: Path, account: OwnServer) -> dict[str, str]:
    public = urlsplit(account.public_url)
    quiet = {"SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": "", "DO_NOT_TRACK": "1"}
    own = {
        "COLLECT_ANALYTICS": "false",
        "LATEST_VERSION_CHECK": "false",
        "BASE_DATA_DIR": str(folder / "data"),
        "USERNAME": account.email,
        "PASSWORD": account.password,
        "USER_TOKEN": account.token,
        "ENABLE_LEGACY_API_TOKEN": "true",
        "DISABLE_SIGNUP_WITHOUT_LINK": "true",
        "LOCAL_FILES_SERVING_ENABLED": "true",
        "LOCAL_FILES_DOCUMENT_ROOT": str(folder / "files"),
        # Whatever its name, this puts SQLite in WAL mode, so that a pull holds up no submission.
        "AZURE_MOUNT_FIX": "true",
        **quiet,
    }
    if account.public_url != account.url:
        own["HOST"] = account.public_url
        own["CSRF_TRUSTED_ORIGINS"] = f"{public.scheme}://{public.netloc}"
    # Label Studio also reads unprefixed names, such as HOST and DEBUG, which shells often set.
    inherited = {
        name: value
        for name, value in isolated(programs).items()
        if not name.startswith("LABEL_STUDIO_") and name not in (*own, "HOST", "PORT", "DEBUG")
    }
    add_on = {"PYTHONPATH": str(_ADD_ON), "DJANGO_SETTINGS_MODULE": "ccd_settings"}
    prefixed = {f"LABEL_STUDIO_{name}": value for name, value in own.items()}
    return inherited | quiet | add_on | prefixed
