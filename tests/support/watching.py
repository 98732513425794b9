"""Runs a watch as `ccd build --watch` does, but in this process and on plain threads."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

from ccd.annotation import watch
from ccd.core.progress import Progress
from ccd.engine.build import BuildOptions
from ccd.recipes import of_workspace, settings_of
from tests.support.projects import thread_runner


@contextmanager
def watched(project, monkeypatch, reviews=None):
    """Gives the future of its result, and the list of what it has said."""
    workspace, told, has_ended = project.workspace, [], threading.Event()
    settings = partial(settings_of, workspace)

    def one_round(options):
        assert not has_ended.is_set()
        with workspace.writing() as ledger, thread_runner(64) as runner:
            sync = reviews and reviews(workspace, settings(), ledger, Progress())
            build = of_workspace(workspace).build(workspace, ledger, options, Progress(), sync)
            return build.run(runner)

    monkeypatch.setattr(watch, "LOOK_EVERY_SECONDS", 0.5 if reviews else 0.05)
    progress = SimpleNamespace(say=told.append, start=lambda *_: None)
    watcher = watch.Watch(workspace, one_round, settings, progress)
    with ThreadPoolExecutor() as threads:
        try:
            yield threads.submit(watcher.run, BuildOptions()), told
        finally:
            has_ended.set()
            workspace.news.touch()
