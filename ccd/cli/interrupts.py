"""Makes Ctrl-C end a command within seconds, whatever its threads are waiting for."""

import os
import signal
import sys
import threading
from contextlib import suppress

from ccd.core.progress import GRACE

INTERRUPTED = 130
_TO_TIDY_UP_SECONDS = 4


def end_soon_after_ctrl_c() -> None:
    """Python would wait for each thread, and one may be in a request that lasts 15 minutes."""
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_default and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, _interrupt)


def _interrupt(*_: object) -> None:
    end_soon()
    raise KeyboardInterrupt


def end_soon() -> None:
    timer = threading.Timer(_TO_TIDY_UP_SECONDS, _end)
    timer.daemon = True
    timer.start()


def _end() -> None:
    GRACE.acquire()
    # All that ccd writes survives a kill, and so this too.
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(INTERRUPTED)
