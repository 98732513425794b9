"""The command line with the fake backends. FAKE_CALLS names a file that logs each slowed edit."""

import os
import time

from ccd.cli.app import main
from tests.support import fakes


def _log_and_wait(request):
    with open(os.environ["FAKE_CALLS"], "a") as log:
        log.write(f"{request.anchor_id} {request.strategy.after}\n")
    time.sleep(float(os.environ.get("FAKE_DELAY", "0")))


if __name__ == "__main__":
    fakes.register()
    if "FAKE_CALLS" in os.environ:
        fakes.script.hooks["edit"] = _log_and_wait
    main()
