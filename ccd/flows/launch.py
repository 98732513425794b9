"""Runs the flow for `ccd build`, without the user starting anything."""

from contextlib import ExitStack, suppress
from importlib import import_module

from ccd.core.progress import Progress
from ccd.engine.build import Build, BuildResult
from ccd.engine.jobs import NeedsWorkers, Runner
from ccd.flows.prepare import has_lasting_server, using, using_lasting_server
from ccd.servers.prefect import OwnPrefect, prefect_for_a_build, serving_prefect
from ccd.servers.processes import RunningServer
from ccd.store.workspace import Workspace


def launch(build: Build, progress: Progress) -> BuildResult:
    # A build with no batch to run ends sooner than Prefect starts.
    with suppress(NeedsWorkers):
        return build.run(Runner())
    progress.start("Starting Prefect", None)
    workspace = build.workspace
    with ExitStack() as stack:
        if has_lasting_server(workspace):
            stack.enter_context(using_lasting_server(workspace))
        else:
            own = prefect_for_a_build(workspace, lambda: import_module("ccd.flows.deployment"))
            account = stack.enter_context(own).account
            stack.enter_context(using(account.api, account.login))
            progress.say(_where(account, workspace))
        from ccd.flows.deployment import run_here

        return run_here(build, progress)


def _where(account: OwnPrefect, workspace: Workspace) -> str:
    return f"Prefect shows this build at {account.url}. Its login is in {account.file(workspace)}."


class KeptPrefect(ExitStack):
    """Serves Prefect between the builds of a watch too, so that a browser's tab goes on working."""

    _server: RunningServer[OwnPrefect] | None = None

    def ensure(self, workspace: Workspace, progress: Progress) -> None:
        """One that has died is started again, at the address that it had."""
        if self._server and self._server.process.poll() is not None:
            self.close()
        if not has_lasting_server(workspace):
            self._server = self.enter_context(serving_prefect(workspace, None, progress))
            progress.say(_where(self._server.account, workspace))
