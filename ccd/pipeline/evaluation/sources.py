"""Opens a release, the authors' JSONL or a plain corpus as a `Dataset`."""

from collections.abc import Callable
from pathlib import Path

from ccd.pipeline.corpus.entries import Location
from ccd.pipeline.corpus.reader import open_corpus
from ccd.pipeline.corpus.settings import CorpusSettings
from ccd.pipeline.errors import InputError, Rejection
from ccd.pipeline.evaluation.authors import is_authors_file, read_authors_file
from ccd.pipeline.evaluation.dataset import Dataset, Item
from ccd.pipeline.files import inside
from ccd.pipeline.release.load import read_rows
from ccd.pipeline.release.manifest import MANIFEST, METADATA, DamagedRelease, read_manifest
from ccd.pipeline.release.versions import newest_release


def open_dataset(source: CorpusSettings) -> Dataset:
    path = Path(source.path).expanduser()
    folder = path.parent if path.name == METADATA else path
    if _is_release(folder):
        return release_dataset(folder, source.split)
    if newest := newest_release(path / "releases"):
        raise InputError(f"{path} is a workspace. Name one of its releases, such as {newest}.")
    files = list(path.glob("*.jsonl")) if path.is_dir() else [path]
    if len(files) == 1 and is_authors_file(files[0]):
        return _authors_dataset(files[0], source)
    return _corpus_dataset(path, source)


def _is_release(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and (folder / METADATA).is_file()


def require_outside_releases(folder: Path) -> None:
    path = folder.resolve()
    if release := next(filter(_is_release, (path, *path.parents)), None):
        raise InputError(f"{release} is a release, and must not change. Give --out another folder.")


def release_dataset(release: Path, split: str | None = None) -> Dataset:
    version = read_manifest(release).version
    items: list[Item] = []
    files, positions, splits = [], {}, set()
    for row in read_rows(release):
        splits.add(row.split)
        if split is not None and row.split != split:
            continue
        if row.anchor_id is None:
            positions[row.id] = len(items)
        if not row.captions or (row.anchor_id or row.id) not in positions:
            raise DamagedRelease(f"{row.id} lacks its anchor or its captions. Run `ccd verify`.")
        anchor = positions[row.anchor_id] if row.anchor_id else None
        items.append(Item(row.id, row.captions, anchor, row.aspect, row.origin, row.split))
        files.append(row.file_name)
    if not items:
        named = ", ".join(sorted(filter(None, splits))) or "none"
        wanted = f" in the split '{split}'. Its splits are: {named}" if split else ""
        raise InputError(f"{release} has no images{wanted}.")
    return Dataset(f"Release {version}", "release", items, _reader(release, files))


def _authors_dataset(path: Path, source: CorpusSettings) -> Dataset:
    if source.split:
        raise InputError(f"{path} has no splits; leave out --split.")
    warnings: list[str] = []
    items = read_authors_file(path, warnings)
    images = path.parent / "images"
    if source.images:
        images = Path(source.images).expanduser()
    elif not (images / items[0].name).is_file():
        images = path.parent
    read = _reader(images, [item.name for item in items])
    return Dataset(path.name, "CCD JSONL", items, read, warnings)


def _corpus_dataset(path: Path, source: CorpusSettings) -> Dataset:
    corpus = open_corpus(source, Path.cwd())
    entries = list(corpus.entries())
    items = [Item(entry.name, tuple(entry.captions), split=entry.split) for entry in entries]
    bare = sum(not item.captions for item in items)
    if bare == len(items):
        raise InputError(f"{path} has no captions. `ccd inspect` shows how it is read.")
    warnings = list(corpus.warnings)
    if bare:
        warnings.append(f"{bare} images have no caption; they can be retrieved, but ask nothing.")
    if len(splits := sorted({item.split for item in items if item.split})) > 1:
        warnings.append(f"The splits {', '.join(splits)} are scored as one; --split takes one.")

    def read(row: int) -> bytes:
        return corpus.locate(entries[row]).read()

    return Dataset(path.resolve().name, corpus.format, items, read, warnings)


def _reader(folder: Path, names: list[str]) -> Callable[[int], bytes]:
    def read(row: int) -> bytes:
        if path := inside(folder, names[row]):
            return Location(path=str(path)).read()
        raise Rejection("outside_root", f"its path leads out of {folder}")

    return read
