"""`ccd serve` and `ccd schedule`: the commands that keep running."""

import os
import shlex
import signal
from typing import Annotated, Any

import typer

from ccd.cli.console import command, progress, say, say_next
from ccd.cli.options import WorkspaceArgument, flag, option
from ccd.recipes import settings_of
from ccd.servers.label_studio import running_label_studio
from ccd.servers.prefect import serving_prefect
from ccd.servers.vllm import QUIET, VERSION, card_numbers, serve_vllm, vllm_command

serve = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


def _port_option(usual: int) -> Any:
    return typer.Option(None, min=1, max=65535, help=f"By default the last one used, or {usual}.")


@serve.callback()
def _stop_the_server_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@serve.command()
def vllm(
    workspace: WorkspaceArgument,
    host: str = option("ADDRESS", "Where to listen; 0.0.0.0 opens it to others.", "127.0.0.1"),
    gpus: Annotated[int, typer.Option(min=1, help="How many GPUs share the model.")] = 1,
    device: str = option("N[,N]", "Which GPUs; auto takes those with most free memory.", "auto"),
    only_print: bool = flag("--print", "Show the command, for a cluster script."),
) -> None:
    """Install vLLM in a private environment, and serve the workspace's vision-language model."""
    numbers = card_numbers(device)
    if numbers and gpus not in (1, len(numbers)):
        raise typer.BadParameter(f"--device names {len(numbers)} card(s).", param_hint="--gpus")
    gpus = len(numbers) or gpus
    words = vllm_command(settings_of(workspace), host, gpus)
    if only_print:
        cards = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, numbers))} if numbers else {}
        print(*(f"{name}={value}" for name, value in (QUIET | cards).items()), shlex.join(words))
        check = command("doctor", workspace)
        say_next(f"run it where vllm=={VERSION} is installed, then {check}.", aside=True)
        return
    # A model in a local folder is named relative to the workspace.
    os.chdir(workspace.root)
    serve_vllm(words, numbers, gpus, progress)


@serve.command("label-studio")
def label_studio(
    workspace: WorkspaceArgument,
    host: str | None = option(
        "ADDRESS", "Where to listen; 0.0.0.0 opens it to others. It is remembered."
    ),
    port: int | None = _port_option(8080),
    public_url: str | None = option(
        "URL", 'The address that annotators will open. It is remembered; "" forgets both.', None
    ),
) -> None:
    """Install Label Studio in a private environment, and serve the workspace's review projects."""
    with running_label_studio(workspace, host, port, public_url, progress) as server:
        say(f"Label Studio is ready at {server.account.public_url}")
        say(f"The owner's login is in {server.account.file(workspace)}")
        if settings_of(workspace).review.tool == "none":
            setting = 'tool = "label-studio" under [review]'
            say(f"Builds use it once {workspace.config} has {setting}.", "yellow")
        invite = command("review", "invite", workspace)
        build = command("build", workspace, "--watch")
        say_next(f"leave this running. In another terminal, {invite} and {build}.")
        server.wait_until_stopped()


@serve.command()
def prefect(workspace: WorkspaceArgument, port: int | None = _port_option(4200)) -> None:
    """Serve Prefect, which fires the workspace's scheduled rebuilds and shows their history."""
    with serving_prefect(workspace, port, progress) as server:
        say(f"Prefect is ready at {server.account.url}")
        say(f"Its login is in {server.account.file(workspace)}")
        schedule = command("schedule", workspace, "--cron", "0 3 * * *")
        say_next(f"leave this running. In another terminal, {schedule} rebuilds every night.")
        server.wait_until_stopped()


def schedule(
    workspace: WorkspaceArgument,
    cron: str = option("EXPR", "When to rebuild; '0 3 * * *' is daily at 03:00.", ...),
    timezone: str = option("NAME", "The zone of those times, such as Europe/Paris.", "UTC"),
) -> None:
    # It imports Prefect, which takes seconds.
    from ccd.flows import deployment

    first = deployment.first_time(cron, timezone)
    with deployment.deployed(workspace, cron, timezone) as (runner, page):
        say(f"The first rebuild is at {first:%Y-%m-%d %H:%M:%S} {timezone}.")
        say_next(f"leave this running. Its runs are shown at {page}")
        deployment.serve(runner)
    say("Stopped. What was finished is kept.")
    again = command("schedule", workspace, "--cron", cron, "--timezone", timezone)
    say_next(f"{again} starts the schedule again.")
