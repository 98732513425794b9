"""`ccd serve`: the servers that ccd can start for you."""

import shlex
from typing import Annotated

import typer

from ccd.cli.console import WorkspaceArgument, command, say_next

app = typer.Typer(
    help="Start a server for a workspace.", no_args_is_help=True, rich_markup_mode=None
)
HostOption = Annotated[
    str, typer.Option(metavar="ADDRESS", help="Where to listen; 0.0.0.0 opens it to others.")
]


@app.command()
def vllm(
    folder: WorkspaceArgument,
    host: HostOption = "127.0.0.1",
    gpus: Annotated[int, typer.Option(min=1, help="How many GPUs share the model.")] = 1,
    only_print: Annotated[
        bool, typer.Option("--print", help="Show the command, for a cluster script.")
    ] = False,
) -> None:
    """Install vLLM in a private environment, and serve the workspace's vision-language model."""
    import os

    from ccd.cli.progress import TerminalProgress
    from ccd.pipeline.workspace import Workspace
    from ccd.servers.vllm import QUIET, VERSION, serve_vllm, vllm_command

    workspace = Workspace(folder)
    words = vllm_command(workspace.settings(), host, gpus)
    if only_print:
        print(*(f"{name}={value}" for name, value in QUIET.items()), shlex.join(words))
        check = command("doctor", folder)
        say_next(f"run it where vllm=={VERSION} is installed, then {check}.", aside=True)
        return
    # A model in a local folder is named relative to the workspace.
    os.chdir(workspace.root)
    serve_vllm(words, TerminalProgress())
