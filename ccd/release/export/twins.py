"""Writes a release of anchors and twins in the formats of other tools."""

import io
import json
import tarfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path

from ccd.core.batches import batched
from ccd.core.hashing import digest
from ccd.core.licences import licence_url
from ccd.core.progress import Progress
from ccd.core.release_records import Counts, Row
from ccd.core.taxonomy import EXPORTED_TAXONOMY, load_taxonomy
from ccd.images.codec import decode
from ccd.release.cut import write_lines
from ccd.release.documents import attribution_of, write_attribution
from ccd.release.export.folder import whole_folder
from ccd.release.export.parquet import COLUMNS, Cells, image_cell, write_mteb_split, write_parquet
from ccd.release.export.selection import Exported, Part, SelectedGroups, writer_of

DIRECTIONS = ("t2i", "i2t")
_CAPTIONS = 5
_IMAGES_PER_SHARD = 2000


def image_name(row: Row) -> str:
    """Their evaluator takes any name with an underscore for a twin of what stands before it."""
    return f"{row.id.replace('-', '_contrast_', 1)}.jpg"


def file_of(selection: SelectedGroups, name: str, split: str) -> str:
    """For a format that knows no splits, and so needs a file for each."""
    return name.replace(".", f"_{split}.") if len(selection.splits) > 1 else name


def write_authors(selection: SelectedGroups, folder: Path) -> None:
    """The JSONL of MSCOCO-CCD, as its authors' evaluator needs it."""
    for split in selection.splits:
        lines = (_authors_line(selection, row) for row in selection.rows(split))
        write_lines(folder / file_of(selection, "dataset.jsonl", split), lines)
    if reshaped := sum(len(row.captions) != _CAPTIONS for row in selection.rows()):
        selection.notes.append(
            f"{reshaped} images do not have five captions, which this format needs. Theirs were "
            "repeated or cut to five, so scores can differ from those on the release."
        )


def _authors_line(selection: SelectedGroups, row: Row) -> Cells:
    # Their evaluator skips an image with another number of captions, and misaligns all that follow.
    line = {"image": image_name(row), "captions": list(islice(cycle(row.captions), _CAPTIONS))}
    if row.anchor_id is None:
        return line | row.model_dump(include={"extra"})
    aspect = selection.manifest.taxonomy.get(row.aspect or "")
    return line | {
        "contrastive_aspect": aspect.label if aspect else row.aspect,
        "ori_image": f"{row.anchor_id}.jpg",
        **row.model_dump(include={"origin", "strategy", "extra"}),
    }


def write_clip_benchmark(selection: SelectedGroups, folder: Path) -> None:
    """WebDataset shards, as CLIP_benchmark loads them."""
    # Without this file, CLIP_benchmark silently assumes classification.
    (folder / "dataset_type.txt").write_text("retrieval\n")
    for split in selection.splits:
        (folder / split).mkdir()
        for number, rows in enumerate(batched(selection.rows(split), _IMAGES_PER_SHARD)):
            _write_tar(selection, rows, folder / split / f"{number}.tar")
        (folder / split / "nshards.txt").write_text(f"{number + 1}\n")


def _write_tar(selection: SelectedGroups, rows: list[Row], path: Path) -> None:
    with tarfile.open(path, "w") as shard:
        for row in rows:
            # Each line is a caption, and any kind of line break would start another.
            lines = "\n".join(" ".join(caption.splitlines()) for caption in row.captions)
            for suffix, data in (("jpg", selection.image(row)), ("txt", lines.encode())):
                member = tarfile.TarInfo(f"{row.id}.{suffix}")
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))


def write_coco(selection: SelectedGroups, folder: Path) -> None:
    """COCO's captions JSON, with the images beside it."""
    for split in selection.splits:
        document = _coco_document(selection, selection.rows(split), folder)
        (folder / file_of(selection, "captions.json", split)).write_text(json.dumps(document))


def _coco_document(selection: SelectedGroups, rows: Iterator[Row], folder: Path) -> Cells:
    images: list[Cells] = []
    annotations: list[Cells] = []
    licences: dict[str, int] = {}
    numbers: dict[str | None, int] = {}
    for number, row in enumerate(rows, start=1):
        numbers[row.id] = number
        width, height = decode((folder / _file(row)).read_bytes()).size
        images.append(
            {
                "id": number,
                "file_name": f"{row.id}.jpg",
                "width": width,
                "height": height,
                "license": licences.setdefault(row.licence, len(licences) + 1),
                "flickr_url": row.source_url,
                "anchor_id": numbers.get(row.anchor_id),
                **row.model_dump(include={"aspect", "origin", "strategy", "extra"}),
            }
        )
        for caption in row.captions:
            annotations.append({"id": len(annotations) + 1, "image_id": number, "caption": caption})
    manifest, about = selection.manifest, selection.manifest.dataset
    credit = {"contributor": ", ".join(about.authors), "url": about.url}
    return {
        "info": {
            "description": about.name or "Contrastive image-text retrieval benchmark",
            "version": manifest.version,
            "date_created": manifest.created,
            **{key: text for key, text in credit.items() if text},
        },
        "licenses": [
            {"id": number, "name": name, "url": _deed(name)} for name, number in licences.items()
        ],
        "images": images,
        "annotations": annotations,
    }


def _deed(licence: str) -> str:
    """Readers take the URL before the name, and understand only Creative Commons' own."""
    url = licence_url(licence) or ""
    return url if "creativecommons.org" in url else ""


def write_mteb(selection: SelectedGroups, folder: Path) -> None:
    """Two MTEB retrieval tasks: anchor queries against anchors and twins, in each direction."""

    def images(rows: Iterable[Row]) -> Iterator[Cells]:
        return ({"id": _image_id(row), "image": image_cell(selection, row)} for row in rows)

    def texts(rows: Iterable[Row]) -> Iterator[Cells]:
        return ({"id": own, "text": text} for row in rows for own, text in _captions(row).items())

    for split in selection.splits:
        anchors = [group[0] for group in selection.groups(split)]
        everyone = partial(selection.rows, split)
        right = [(_image_id(row), text) for row in anchors for text in _captions(row)]
        write_mteb_split(folder / "i2t", split, images(anchors), texts(everyone()), right)
        right = [(text, image) for image, text in right]
        write_mteb_split(folder / "t2i", split, texts(anchors), images(everyone()), right)
    selection.write_mteb_tasks(folder, "mteb_tasks.py")


# MTEB settles a tie by id, so ids must not sort anchors ahead of their twins, or behind them.
def _image_id(row: Row) -> str:
    return f"{digest(row.id)[:8]}:{row.id}"


def _captions(row: Row) -> dict[str, str]:
    """By their ids."""
    return {f"{digest(row.id, k)[:8]}:{row.id}:{k}": text for k, text in enumerate(row.captions)}


def write_triplets(selection: SelectedGroups, folder: Path) -> None:
    """Training triplets with hard negatives, as sentence-transformers' trainer takes them.

    Each image is in 15 or more triplets, so the tables name its file instead of holding it.
    """
    for split, direction in product(selection.splits, DIRECTIONS):
        triplets = _triplets(selection.groups(split), direction)
        write_lines(folder / f"{direction}-{split}.jsonl", triplets)


def _file(row: Row) -> str:
    return f"images/{row.id}.jpg"


def _triplets(groups: Iterator[list[Row]], direction: str) -> Iterator[dict[str, str]]:
    """The trainer takes the columns in order. `datasets` loads a `*_file_name` as an image."""
    for anchor, *twins in groups:
        for own, other in (pair for twin in twins for pair in ((anchor, twin), (twin, anchor))):
            # Caption k of the other differs from caption k of this one by the change alone.
            for caption, rival in zip(own.captions, other.captions, strict=False):
                if direction == "t2i":
                    images = {"positive_file_name": _file(own), "negative_file_name": _file(other)}
                    yield {"anchor": caption, **images}
                else:
                    yield {"anchor_file_name": _file(own), "positive": caption, "negative": rival}


WRITERS = {
    "ccd": write_authors,
    "parquet": write_parquet,
    "mteb": write_mteb,
    "clip-benchmark": write_clip_benchmark,
    "coco": write_coco,
    "triplets": write_triplets,
}
# The formats whose images are files beside the tables, and the name of a row's file in each.
_IMAGE_FILES = {"ccd": lambda row: f"images/{image_name(row)}", "coco": _file, "triplets": _file}


def export_twins(release: Path, format: str, out: Path, part: Part, progress: Progress) -> Exported:
    write, selection = writer_of(format, WRITERS), SelectedGroups(release, part, progress)
    selection.needs_twins = format == "triplets"
    counts, whole = selection.counts(), selection.manifest.counts
    images = counts.anchors + counts.twins
    # MTEB holds each anchor twice: as a candidate and as a query.
    progress.start("Writing images", images + (counts.anchors if format == "mteb" else 0))
    with whole_folder(out) as draft:
        if name_of := _IMAGE_FILES.get(format):
            (draft / "images").mkdir()
            for row in selection.rows():
                (draft / name_of(row)).write_bytes(selection.image(row))
        write(selection, draft)
        _write_documents(selection, format, counts, draft)
    others = ", or as not asked for" * (bool(str(part)) or selection.needs_twins)
    left_out = whole.anchors + whole.twins - images
    dropped = f"{left_out} images for their own licence or their anchor's{others}"
    splits = f" ({', '.join(selection.splits)})" * (selection.splits != ["test"])
    contents = f"{counts.anchors} anchors and {counts.twins} twins{splits}"
    return Exported(contents, dropped, selection.notes)


def _write_documents(selection: SelectedGroups, format: str, counts: Counts, folder: Path) -> None:
    manifest, credits = selection.manifest, []
    for row in selection.rows():
        inner = f"{row.id}.jpg" if format in WRITERS else row.file_name
        file = _IMAGE_FILES[format](row) if format in _IMAGE_FILES else inner
        credits.append(attribution_of(row, file, manifest.format_version))
    write_attribution(folder, credits)
    # These formats' readers take no further column.
    if format in ("mteb", "clip-benchmark", "triplets") and next(selection.rows()).extra:
        extras = (row.model_dump(include={"id", "extra"}) for row in selection.rows())
        write_lines(folder / "extra.jsonl", extras)
    selection.write_card(
        folder,
        "export_card.md",
        format=format,
        counts=counts,
        columns=COLUMNS,
        scored=selection.split_to_score,
        file_of=partial(file_of, selection),
        directions=DIRECTIONS,
    )
    taxonomy, usual = manifest.taxonomy, load_taxonomy()
    if any(each.changes not in ((), usual.changes_of(each.id)) for each in taxonomy.aspects):
        (folder / EXPORTED_TAXONOMY).write_text(taxonomy.model_dump_json(), encoding="utf-8")
