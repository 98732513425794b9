"""Short ways to write and read a corpus in a test."""

import io
import json
import tarfile
from pathlib import Path

from ccd.core.settings import CorpusSettings
from ccd.corpus.probe import inspect_corpus
from ccd.corpus.reader import open_corpus


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write_tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, data in members.items() if isinstance(members, dict) else members:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def opened(path, **settings):
    values = {name: str(value) for name, value in settings.items()}
    return open_corpus(CorpusSettings(path=str(path), **values), Path.cwd())


def captions_of(corpus):
    return {entry.name: entry.captions for entry in corpus.entries()}


def bytes_of(corpus):
    return [corpus.locate(entry).read() for entry in corpus.entries()]


def statuses_of(corpus):
    return {entry.name: probe.reason or "ok" for entry, probe in inspect_corpus(corpus, 100)}
