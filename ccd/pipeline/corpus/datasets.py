"""Datasets that already have twins: our releases, and the authors' JSONL."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ccd.pipeline.corpus.entries import Entry
from ccd.pipeline.corpus.listing import Listing, Stream
from ccd.pipeline.release.load import read_groups
from ccd.pipeline.release.manifest import MANIFEST, METADATA, read_manifest


def is_release(folder: Path) -> bool:
    """Other tools write a manifest.json too."""
    manifest = folder / MANIFEST
    if not (manifest.is_file() and (folder / METADATA).is_file()):
        return False
    with manifest.open("rb") as file:
        return b'"ccd_version"' in file.read(4096)


def read_release(folder: Path) -> Listing:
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
    return Listing(f"ccd release {manifest.version}", Stream(entries), size, has_groups=True)


def link_twins(listing: Listing) -> None:
    """Recognise the authors' format, and set each twin's `twin_of` to its anchor's name."""
    entries = listing.entries
    if not isinstance(entries, list) or not any(entry.aspect for entry in entries):
        return
    listing.format, listing.has_groups = f"CCD dataset in {listing.format}", True
    anchors: dict[str, Entry] = {}
    for spelling in (_without_suffix, _stem):
        for entry in entries:
            if not entry.aspect:
                anchors.setdefault(spelling(entry.name), entry)
    for twin in entries:
        if twin.aspect:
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
