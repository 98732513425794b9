"""Tells what format a file or folder has, and whether it is a dataset that has twins already."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ccd.core.errors import InputError
from ccd.core.releases import METADATA, is_release, read_groups, read_manifest, require_restored
from ccd.corpus.cells import IMAGE_SUFFIXES, split_in_name
from ccd.corpus.entries import Corpus, Entry
from ccd.corpus.folders import (
    DELIMITED,
    JSON,
    OTHER_SPREADSHEETS,
    WORKBOOKS,
    FolderContents,
    read_tars,
    suffix_by_content,
)
from ccd.corpus.hub import declared_shards, declares_files, is_saved
from ccd.corpus.json_files import read_json
from ccd.corpus.listing import Reading, in_split
from ccd.corpus.sheets import read_delimited, read_workbook

_METADATA = (METADATA, "metadata.csv", "metadata.parquet")


def read_corpus(path: Path, reading: Reading) -> tuple[Corpus, Path]:
    """Also returns the file or folder that the images' names start from."""
    if path.is_dir():
        return _read_folder(path, reading)
    if path.name == METADATA and is_release(path.parent):
        return _read_release(path.parent), path.parent
    return _read_file(path, reading), path


def _read_file(path: Path, reading: Reading) -> Corpus:
    if not path.is_file():
        raise InputError(f"{path} is not a plain file. Save the captions to one, and name that.")
    suffix = suffix_by_content(path)
    if suffix in DELIMITED:
        return read_delimited(path, reading)
    if suffix in JSON:
        return read_json(path, reading)
    if suffix == ".tar":
        return read_tars([path], reading)
    if suffix in (".parquet", ".arrow"):
        return _read_shards({path: None}, reading)
    if suffix in WORKBOOKS:
        return read_workbook(path, reading)
    raise InputError(f"ccd does not read {suffix} files such as {path}. {_remedy(suffix)}")


def _remedy(suffix: str) -> str:
    if suffix in OTHER_SPREADSHEETS:
        return "Save it as .xlsx or CSV."
    if suffix in (".zip", ".tgz", ".7z", ".rar", ".bz2", ".xz", ".zst"):
        return "Unpack it, and name the folder."
    if suffix[1:] in IMAGE_SUFFIXES:
        return "Name the folder that holds it."
    return "It reads JSON, JSONL, CSV, TSV, text, xlsx, Parquet, Arrow and tar files, and folders."


def _read_shards(splits: dict[Path, str | None], reading: Reading) -> Corpus:
    from ccd.corpus.shards import read_shards

    return read_shards(splits, reading)


def _read_folder(folder: Path, reading: Reading) -> tuple[Corpus, Path]:
    require_restored(folder)
    if is_release(folder):
        return _read_release(folder), folder
    if is_saved(folder):
        return _read_shards(declared_shards(folder), reading), folder
    if files := [folder / name for name in _METADATA if (folder / name).exists()]:
        return _read_image_folder(folder, files, reading), folder
    contents = FolderContents(folder)
    if files := contents.with_suffix(tuple(f"/{name}" for name in _METADATA)):
        return _read_image_folder(folder, files, reading), folder
    if not contents.images and (tars := contents.with_suffix(".tar")):
        return read_tars(tars, reading), folder
    files, shards = contents.caption_files(), contents.with_suffix(".parquet")
    if shards and not contents.images and declares_files(folder):
        return _read_shards(declared_shards(folder), reading), folder
    if 2 * contents.text_sidecars > len(contents.images):
        # A detector's labels give way to a file of captions, but not to its list of classes.
        are_labels = files and contents.photos(Reading(reading.source)).is_bare
        files = [file for file in files if are_labels and _has_captions(file, reading)]
    if len(files) > 1:
        names = ", ".join(str(file.relative_to(folder)) for file in files[:10])
        raise InputError(f"{folder} holds several caption files ({names}). Name the one to read.")
    if files:
        return _read_file(files[0], reading), files[0]
    if shards and not contents.sidecars:
        return _read_shards(dict.fromkeys(shards), reading), folder
    if not contents.images:
        raise InputError(f"{folder} holds no images and no captions. Name a captions file.")
    return contents.photos(reading), folder


def _has_captions(file: Path, reading: Reading) -> bool:
    with suppress(InputError):
        return any(entry.captions for entry in _read_file(file, Reading(reading.source)).entries())
    return "caption" in file.name.lower()


def _read_image_folder(folder: Path, files: list[Path], reading: Reading) -> Corpus:
    """Hugging Face's layout: a metadata file at the top, or one in each split's folder."""
    if any(is_release(file.parent) for file in files):
        raise InputError(f"{folder} holds releases. Name one, such as {files[-1].parent}.")
    if len({file.parent for file in files}) < len(files):
        raise InputError(f"{folder} holds metadata in two formats. Name the file to read.")
    if files[0].parent == folder:
        corpus = _read_file(files[0], reading)
        corpus.format = f"image folder with {corpus.format}"
        take_splits_from_paths(corpus)
        return corpus
    entries = []
    for file in files:
        corpus, below = _read_file(file, reading), file.parent.relative_to(folder).as_posix()
        for entry in in_split(corpus.entries(), file.parent.name):
            entry.name = entry.name if entry.location else f"{below}/{entry.name}"
            entries.append(entry)
    kind = f"image folders with {corpus.format}"
    return Corpus(kind, entries, lacks_captions=corpus.lacks_captions)


def take_splits_from_paths(corpus: Corpus) -> None:
    """Only if every image has one: a folder called train may hold locomotives."""
    entries = corpus.held
    if entries and not (entries[0].location or any(entry.split for entry in entries)):
        names = [entry.name.replace("\\", "/") for entry in entries]
        splits = [split_in_name(name.rpartition("/")[0] or name) for name in names]
        for entry, split in zip(entries, splits, strict=True) if all(splits) else ():
            entry.split = split


def _read_release(folder: Path) -> Corpus:
    manifest = read_manifest(folder)

    def entries() -> Iterator[Entry]:
        for group in read_groups(folder):
            names = {row.id: row.file_name for row in group}
            for row in group:
                yield Entry(
                    name=row.file_name,
                    captions=list(row.captions),
                    split=row.split,
                    licence=row.licence,
                    creator=row.creator,
                    title=row.provenance.title,
                    source_url=row.source_url,
                    aspect=row.aspect,
                    twin_of=row.anchor_id and names.get(row.anchor_id, row.anchor_id),
                    released=row,
                )

    size = manifest.counts.anchors + manifest.counts.twins
    return Corpus(f"ccd release {manifest.version}", entries, size, has_groups=True)


def link_twins(corpus: Corpus) -> None:
    """Recognise the authors' format, and set each twin's `twin_of` to its anchor's name."""
    entries = corpus.held
    if not any(entry.aspect for entry in entries):
        return
    corpus.format, corpus.has_groups = f"CCD dataset in {corpus.format}", True
    # Of two anchors with one spelling, the first is meant, and a whole path comes before a stem.
    plain = [entry for entry in reversed(entries) if not entry.aspect]
    anchors = {spell(entry.name): entry for spell in (_stem, _without_suffix) for entry in plain}
    for twin in (entry for entry in entries if entry.aspect):
        names = _anchor_names(twin)
        anchor = next((anchors[name] for name in names if name in anchors), None)
        twin.twin_of = anchor.name if anchor else twin.twin_of or names[0]
        twin.split = anchor.split if anchor else twin.split


def _anchor_names(twin: Entry) -> list[str]:
    if twin.twin_of:
        return [_without_suffix(twin.twin_of), _stem(twin.twin_of)]
    # The authors cut at the first underscore. Later ones serve names like COCO_val2014_*.
    folder, words = PurePosixPath(_without_suffix(twin.name)).parent, _stem(twin.name).split("_")
    stems = ["_".join(words[:count]) for count in range(1, max(2, len(words)))]
    return [name for stem in stems for name in (str(folder / stem), stem)]


def _without_suffix(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    return str(path.parent / path.stem)


def _stem(name: str) -> str:
    return _without_suffix(name).rpartition("/")[2]
