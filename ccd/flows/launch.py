"""Runs the flow for `ccd build`, without the user starting anything."""

from contextlib import ExitStack, suppress
from importlib import import_module

from ccd.core.progress import Progress
from ccd.engine.build import Build, BuildResult
from ccd.engine.jobs import NeedsWorkers, Runner
from ccd.flows.prepare import has_lasting_server, using, using_lasting_server
from ccd.servers.prefect import OwnPrefect, prefect_for_a_build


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
            login = OwnPrefect.file(workspace)
            progress.say(f"Prefect shows this build at {account.url}. Its login is in {login}.")
        from ccd.flows.deployment import run_here

        return run_here(build, progress)
