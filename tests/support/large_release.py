"""A sound release of tiny images, too large for one script of a report or one loader's block."""

from PIL import Image

from ccd.core.hashing import digest, sha256, sha256_of_file
from ccd.core.release_records import Counts, Manifest, Provenance, Row
from ccd.core.releases import MANIFEST, METADATA, read_groups
from ccd.core.taxonomy import load_taxonomy
from ccd.images.codec import encode_jpeg
from ccd.pipeline.release import write_documents
from ccd.release.cut import write_table
from tests.support.fakes import strategy

KINDS = (
    ("corpus", None),
    ("edit", "entity.type"),
    ("search", "scene.type"),
    ("edit", "style.presentation"),
)
SETTING = "stands on a wide street beside a row of old houses, under a grey sky, while people pass"


def _row(folder, number, place, groups):
    """Only the last ten groups have a creator or reviewers, as a loader finds hardest."""
    (origin, aspect), is_late = KINDS[place], number >= groups - 10
    anchor = f"{number * 0x1000000 // groups:06x}{digest(number)[:10]}"
    own = f"{anchor}-{place:016x}" if place else anchor
    pixels = Image.frombytes("L", (8, 8), digest(own).encode()).convert("RGB")
    (folder / "images" / f"{own}.jpg").write_bytes(data := encode_jpeg(pixels, 95))
    late = {"reviewers": ("r1",), "gates_passed": ("twins",), "alignment": "pasted", "seed": 7}
    return Row(
        id=own,
        anchor_id=anchor if place else None,
        origin=origin,
        aspect=aspect,
        strategy=aspect and strategy("red", aspect=aspect, method=origin),
        captions=[f"Thing {number} in look {place} {SETTING} at {k}." for k in range(5)],
        original_captions=[f"Thing {number} at {k}." for k in range(5)],
        source_image=f"{number}.jpg",
        split="train" if number % 5 else "test",
        licence="CC-BY-4.0",
        creator="Late" if is_late else None,
        source_url=None,
        verification="human" if is_late else "machine",
        provenance=Provenance(**late if is_late else {}),
        file_name=f"images/{own}.jpg",
        sha256=sha256(data),
    )


def write_large_release(folder, groups=2600):
    (folder / "images").mkdir(parents=True)
    rows = [_row(folder, number, place, groups) for number in range(groups) for place in range(4)]
    write_table(folder / METADATA, rows)
    manifest = Manifest(
        version="1.0.0",
        created="2026-01-01T00:00:00+00:00",
        ccd_version="0",
        counts=Counts.of(read_groups(folder), {}),
        funnel=(),
        unfinished_groups=0,
        settings={"licences": {"edit_no_derivatives": False}},
        taxonomy=load_taxonomy(),
        models={},
        prompts={},
        checksums={},
    )
    write_documents(folder, manifest)
    checksums = {path.name: sha256_of_file(path) for path in folder.glob("*.*")}
    checksums |= {row.file_name: row.sha256 for row in rows}
    (folder / MANIFEST).write_text(manifest.model_copy(update={"checksums": checksums}).as_text())
    return folder
