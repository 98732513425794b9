"""Opens a build of a workspace. It imports no Prefect, which an idle build never starts."""

import re

from ccd.annotation.sync import Sync
from ccd.core.errors import InputError
from ccd.core.progress import Progress
from ccd.engine.build import Build, BuildOptions
from ccd.recipes import of_workspace, settings_of
from ccd.store.ledger import Ledger
from ccd.store.workspace import Workspace

_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>[0-9]{1,5})")


def prepare_build(
    workspace: Workspace, ledger: Ledger, options: BuildOptions, progress: Progress
) -> Build:
    settings = settings_of(workspace)
    check_worker_setting(workspace, settings.workers.dask)
    has_reviews = settings.review.tool != "none"
    reviews = Sync(workspace, settings, ledger, progress) if has_reviews else None
    return of_workspace(workspace).build(workspace, ledger, options, progress, reviews)


def check_worker_setting(workspace: Workspace, dask: int | str) -> None:
    address = _ADDRESS.fullmatch(str(dask))
    if not (dask >= 0 if isinstance(dask, int) else address and 0 < int(address["port"]) < 2**16):
        raise InputError(
            f"{workspace.config}: workers.dask is a number of local workers, such as 2, or a "
            'scheduler\'s address, such as "tcp://127.0.0.1:8786".'
        )
