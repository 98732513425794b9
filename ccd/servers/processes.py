"""Runs a server as a child process, from a private environment if it needs one."""

import os
import shutil
import socket
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import urlsplit

import httpx
from filelock import FileLock
from platformdirs import user_cache_path

from ccd.core.errors import InputError, Unavailable
from ccd.core.progress import Progress
from ccd.core.secrets import redact
from ccd.store.workspace import ServerAccount

LOOPBACK = "127.0.0.1"
_LONGEST_START = 1800

A = TypeVar("A", bound=ServerAccount)


@dataclass(frozen=True)
class RunningServer(Generic[A]):
    process: subprocess.Popen[bytes]
    account: A
    log: Path

    def wait_until_stopped(self) -> None:
        with suppress(KeyboardInterrupt):
            self.process.wait()
            raise _stopped(self.log)


def free_port(
    host: str, given: int | None = None, earlier: ServerAccount | None = None, usual: int = 0
) -> int:
    """Servers tend to move to another port in silence, so this is settled before they start."""
    wanted = given or (earlier and urlsplit(earlier.url).port) or usual
    for port in [wanted] if given else [wanted, 0]:
        with suppress(OSError), socket.create_server((host, port)) as probe:
            return int(probe.getsockname()[1])
    options = "--port" if host == LOOPBACK else "--port or --host"
    raise InputError(f"Cannot listen on {host}, port {wanted}. Choose another {options}.")


@contextmanager
def running(
    command: Sequence[object],
    environment: dict[str, str],
    log: Path,
    health_url: str,
    listener: socket.socket | None = None,
    meanwhile: Callable[[], object] = tuple,
) -> Iterator[subprocess.Popen[bytes]]:
    """Yields once the server answers, and stops it on the way out.

    One that is handed its socket ends with its input, and so is spared the terminal's Ctrl-C.
    """
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            env=environment,
            cwd=log.parent,
            stdin=subprocess.PIPE if listener else subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[listener.fileno()] if listener else [],
            start_new_session=bool(listener),
        )
    try:
        if listener:
            # Or it would go on taking connections for a server that has died.
            listener.close()
        meanwhile()
        deadline = time.monotonic() + _LONGEST_START
        while not _answers(health_url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise _stopped(log)
            time.sleep(0.1)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()


def _answers(url: str) -> bool:
    with suppress(httpx.HTTPError):
        return httpx.get(url, timeout=5, trust_env=False).is_success
    return False


def _stopped(log: Path) -> Unavailable:
    last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
    return Unavailable(f"The server stopped: {redact(last_words)} Its log is {log}.")


def installed(package: str, version: str, progress: Progress) -> Path:
    """The `bin` folder of an environment that holds the package, installing it on first use."""
    python = f"py{sys.version_info.major}.{sys.version_info.minor}"
    folder = user_cache_path("ccd") / f"{package}-{version}-{python}"
    finished = folder / "installed"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not finished.exists():
            progress.say(
                f"Installing {package} {version} in {folder}. This takes a few minutes, once."
            )
            shutil.rmtree(folder, ignore_errors=True)
            venv.create(folder, with_pip=True, symlinks=True)
            pip = [str(folder / "bin" / "python"), "-I", "-m", "pip", "--disable-pip-version-check"]
            install = [*pip, "install", "--quiet", f"{package}=={version}"]
            run = subprocess.run(install, capture_output=True, text=True)
            if run.returncode:
                last_words = " ".join(run.stderr.strip().splitlines()[-3:])
                raise Unavailable(f"Could not install {package} {version}: {last_words}")
            finished.touch()
    return folder / "bin"


def isolated(bin_folder: Path) -> dict[str, str]:
    """This process's environment, for a program that must not see ccd's own packages."""
    variables = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    return variables | {"PATH": f"{bin_folder}{os.pathsep}{variables.get('PATH', '')}"}
