"""Real `ccd` and Dask processes that last for a test."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from tests.support.projects import REPOSITORY


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.2)
    return found


class Background:
    """`python -m` in a process group of its own, which ends with the block."""

    def __init__(self, log, *arguments, **environment):
        self._log = log
        inherited = {k: v for k, v in os.environ.items() if k != "PREFECT_API_URL"}
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", *map(str, arguments)],
                cwd=log.parent,
                env=inherited | {"PYTHONPATH": str(REPOSITORY)} | environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait_to_say(self, words):
        wait_for(lambda: words in self.output or self.process.poll() is not None)
        assert words in self.output, self.output

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(120)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
