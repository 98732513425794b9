"""A workspace to test with, built on plain threads to spare each test Prefect's start."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from ccd import load_release
from ccd.core.progress import Progress
from ccd.engine.build import BuildOptions
from ccd.engine.jobs import Runner
from ccd.recipes import of_workspace, settings_of
from ccd.store.workspace import Workspace
from tests.support import fakes

REPOSITORY = Path(__file__).resolve().parents[2]


@contextmanager
def thread_runner(count=None):
    with ThreadPoolExecutor(count) as threads:
        yield Runner(threads)


class Project:
    def __init__(self, root, corpus, base=fakes.SETTINGS, **tables):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.settings = {"corpus": {"path": str(corpus)}}
        self.configure(**base)
        self.configure(**tables)
        self.workspace = Workspace(root)

    def configure(self, **tables):
        for name, values in tables.items():
            merged = isinstance(values, dict) and self.settings.get(name, {}) | values
            self.settings[name] = merged or values
        (self.root / "ccd.toml").write_text(tomli_w.dumps(self.settings))

    def build(self, reviews=None, **options):
        with self.workspace.writing() as ledger, thread_runner(64) as runner:
            sync = reviews and reviews(
                self.workspace, settings_of(self.workspace), ledger, Progress()
            )
            parts = (self.workspace, ledger, BuildOptions.parse(**options), Progress(), sync)
            return of_workspace(self.workspace).build(*parts).run(runner)

    def versions(self):
        return sorted(path.name for path in self.workspace.releases.glob("*"))


def rows_of(result):
    return load_release(result.release).rows


def metadata_of(result):
    return (Path(result.release) / "metadata.jsonl").read_bytes()


def ccd_command(*arguments, module="ccd"):
    return [sys.executable, "-m", module, *map(str, arguments)]


def run_ccd(*arguments, module="ccd", **options):
    """Run the real command line in a new process."""
    options.setdefault("cwd", REPOSITORY)
    options.setdefault("timeout", 900)
    command = ccd_command(*arguments, module=module)
    return subprocess.run(command, capture_output=True, text=True, **options)
