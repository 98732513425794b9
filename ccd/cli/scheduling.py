"""`ccd schedule`: rebuilds at set times."""

from typing import Annotated

import typer

from ccd.cli.console import WorkspaceArgument, command, say, say_next


def schedule(
    folder: WorkspaceArgument,
    cron: Annotated[
        str, typer.Option(metavar="EXPR", help="When to rebuild; '0 3 * * *' is daily at 03:00.")
    ],
    timezone: Annotated[
        str, typer.Option(metavar="NAME", help="The zone of those times, such as Europe/Paris.")
    ] = "UTC",
) -> None:
    """Rebuild on a schedule through Prefect, for as long as this command runs."""
    from ccd.flows.deployment import Schedule, deployed
    from ccd.store.workspace import Workspace

    workspace, schedule = Workspace(folder), Schedule.parse(cron, timezone)
    with deployed(workspace, schedule) as deployment:
        say(f"The first rebuild is at {schedule.next_time():%Y-%m-%d %H:%M:%S} {timezone}.")
        say_next(f"leave this running. Its runs are shown at {deployment.page}")
        deployment.serve()
    say("Stopped. What was finished is kept.")
    again = command("schedule", folder, "--cron", cron, "--timezone", timezone)
    say_next(f"{again} starts the schedule again.")
