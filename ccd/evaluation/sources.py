"""Opens a release, an export, the authors' JSONL or a plain corpus as a `Dataset`."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from ccd.core.backend_settings import DownloadSettings
from ccd.core.directions import direction_of
from ccd.core.errors import InputError, ItemFailure, Rejection, Unavailable
from ccd.core.files import inside
from ccd.core.hashing import sha256
from ccd.core.releases import METADATA, checksums_of, newest_release, read_manifest, read_rows
from ccd.core.settings import CorpusSettings
from ccd.core.taxonomy import EXPORTED_TAXONOMY, Taxonomy, load_taxonomy, words_of
from ccd.corpus.cells import usual_split
from ccd.corpus.entries import Location
from ccd.corpus.formats import is_release
from ccd.corpus.reader import open_corpus
from ccd.evaluation.dataset import Dataset, DatasetImage
from ccd.evaluation.exports import ListedImage, read_export
from ccd.store.model_cache import cache_folder

# As the authors' scripts name a twin, and as our exports without groups do.
_NAMED_TWIN = re.compile(r"(.+)_contrast_\w+|(.*\b[0-9a-f]{16})-[0-9a-f]{16}")


def folder_of(source: CorpusSettings) -> Path:
    """The dataset's own folder, if it is a release."""
    path = Path(source.path).expanduser()
    return path.parent if path.name == METADATA else path


def open_dataset(source: CorpusSettings) -> Dataset:
    path, split = Path(source.path).expanduser(), source.split or source.split_list
    if is_release(folder := folder_of(source)):
        return release_dataset(folder, split)
    if newest := newest_release(path / "releases"):
        raise InputError(f"{path} is a workspace. Name one of its releases, such as {newest}.")
    warnings: list[str] = []
    # These options choose among a corpus's columns and rows, which only its reader can do.
    is_chosen = source.caption_column or source.image_column or source.split_list
    kind, lines = ("", []) if is_chosen else read_export(path, source.encoding, warnings)
    if not lines:
        return _corpus_dataset(path, source)
    lines, folder = _of_split(lines, split, path), path if path.is_dir() else path.parent
    images = folder / "images" if (folder / "images" / lines[0].image).is_file() else folder
    in_files = file_reader(Path(source.images or images).expanduser(), [n.image for n in lines])

    def read(row: int) -> bytes:
        return location.read() if (location := lines[row].location) else in_files(row)

    items = _items(lines, load_taxonomy(folder, EXPORTED_TAXONOMY), warnings)
    return Dataset(path.resolve().name, kind, items, read, warnings)


def release_dataset(release: Path, split: str | None = None) -> Dataset:
    manifest, warnings, lines, files = read_manifest(release), list[str](), [], {}
    for row in read_rows(release):
        lines.append(ListedImage.of_row(dict(row), row.id, f"{release}: {row.id}"))
        files[row.id] = row.file_name
    items = _items(_of_split(lines, split, release), manifest.taxonomy, warnings)
    read = file_reader(release, [files[item.name] for item in items])
    return Dataset(f"Release {manifest.version}", "release", items, read, warnings)


def _of_split(lines: list[ListedImage], split: str | None, path: Path) -> list[ListedImage]:
    if taken := [n for n in lines if split is None or usual_split(n.split) == usual_split(split)]:
        return taken
    named = ", ".join(sorted({line.split for line in lines if line.split})) or "none"
    wanted = f" in the split '{split}'. Its splits are: {named}" if split else ""
    raise InputError(f"{path} has no images{wanted}.")


def _corpus_dataset(path: Path, source: CorpusSettings) -> Dataset:
    corpus = open_corpus(source, Path.cwd())
    entries = list(corpus.entries())
    warnings = list(corpus.warnings)
    if (bare := sum(not entry.captions for entry in entries)) == len(entries):
        raise InputError(
            corpus.lacks_captions or f"{path} has no captions. `ccd inspect` shows how it is read."
        )
    if bare:
        warnings.append(f"{bare} images have no caption; they can be retrieved, but ask nothing.")
    # The authors' columns can come in a CSV or Parquet file too.
    lines = [
        ListedImage.model_construct(
            image=e.name,
            captions=tuple(e.captions),
            contrastive_aspect=e.aspect,
            ori_image=e.aspect and e.twin_of,
            origin=e.origin,
            split=e.split,
            place=f"{path}: {e.name}",
        )
        for e in entries
    ]

    def read(row: int) -> bytes:
        # An image is read more than once, so one from a URL is kept.
        location, downloads = corpus.locate(entries[row]), cache_folder() / "downloads"
        try:
            return location.fetched_into(downloads, DownloadSettings()).read()
        except ItemFailure as error:
            raise Unavailable(
                f"Cannot download image {row + 1} of {path}: {error}. Run this again to go on."
            ) from error

    items = _items(lines, load_taxonomy(), warnings)
    return Dataset(path.resolve().name, corpus.format, items, read, warnings)


def file_reader(folder: Path, names: list[str]) -> Callable[[int], bytes]:
    checksums = checksums_of(folder) if is_release(folder) else None

    def read(row: int) -> bytes:
        if not (path := inside(folder, names[row])):
            raise Rejection("outside_root", f"its path leads out of {folder}")
        data = Location(path=str(path)).read()
        if checksums is not None and checksums.get(names[row]) != sha256(data):
            raise Rejection("unreadable", f"{names[row]} was altered after the release")
        return data

    return read


def _items(lines: list[ListedImage], taxonomy: Taxonomy, warnings: list[str]) -> list[DatasetImage]:
    """Links each twin to its anchor."""
    # The authors' evaluator takes every anchor for a .jpg, so the extension is no part of a name.
    anchors: dict[str, list[int]] = {}
    for row, line in enumerate(lines):
        if not line.contrastive_aspect:
            for name in {line.image, _stem(line.image), PurePosixPath(line.image).stem}:
                anchors.setdefault(name, []).append(row)
    labels = {line.contrastive_aspect for line in lines if not line.strategy}
    aspects = {label: _aspect(label, taxonomy, warnings) for label in sorted(filter(None, labels))}
    items = []
    for line in lines:
        anchor = _anchor_of(line, anchors)
        if anchor is not None and not (line.captions and lines[anchor].captions):
            raise InputError(f"{line.place} is a twin. It and its anchor both need captions.")
        label, way = line.contrastive_aspect or "", direction_of(line.strategy, taxonomy)
        aspect = line.strategy.aspect if line.strategy else aspects.get(label)
        items.append(
            DatasetImage(line.image, line.captions, anchor, aspect, line.origin, line.split, way)
        )
    unlabelled = [item for item in items if not item.aspect]
    lookalikes = sum(i.name.partition("_")[0] in anchors for i in unlabelled if "_" in i.name)
    if by_name := sum(item.anchor is not None for item in unlabelled):
        warnings.append(f"{by_name} images are taken for twins by their names, with no aspect.")
    elif lookalikes > len(items) / 4:
        warnings.append(
            f"{lookalikes} images are named like twins, but are scored as anchors. If they are "
            "twins, give each a contrastive_aspect."
        )
    if len(splits := sorted({item.split for item in items if item.split})) > 1:
        warnings.append(f"The splits {', '.join(splits)} are scored as one; --split takes one.")
    return items


def _stem(name: str) -> str:
    return re.sub(r"\.\w{3,4}$", "", name)


def _anchor_of(line: ListedImage, anchors: dict[str, list[int]]) -> int | None:
    if not line.contrastive_aspect:
        if line.ori_image and line.ori_image != line.image:
            raise InputError(f"{line.place} has an ori_image but no contrastive_aspect. Add one.")
        named = _NAMED_TWIN.fullmatch(_stem(line.image))
        found = anchors.get(named[1] or named[2], []) if named else []
        return found[0] if len(found) == 1 else None
    folder, slash, file = (line.ori_image or line.image).rpartition("/")
    if not line.ori_image:
        file = file.partition("_")[0]
    wanted = folder + slash + file
    for name in (wanted, _stem(wanted), _stem(file)):
        if len(found := anchors.get(name, [])) == 1:
            return found[0]
    raise InputError(
        f"{line.place} is a twin of {wanted}, but the file does not list exactly one such anchor. "
        "Give its anchor's full name as ori_image."
    )


def _aspect(label: str, taxonomy: Taxonomy, warnings: list[str]) -> str:
    spelled = label.replace("&", " and ")
    if not (aspect := taxonomy.id_of(spelled)):
        aspect = f"other.{'-'.join(words_of(spelled))}"
        warnings.append(f"'{label}' is not one of the paper's aspects; it is {aspect}.")
    return aspect
