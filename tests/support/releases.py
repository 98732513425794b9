"""Releases written directly, so that a test can plant exactly what it wants in one."""

import json
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ccd.core.hashing import digest, sha256, sha256_of_file
from ccd.core.records import Strategy
from ccd.core.release_records import Counts, Manifest, Provenance, Row
from ccd.core.taxonomy import load_taxonomy
from ccd.images.codec import encode_jpeg
from tests.support.photos import photo

COLOURS = ("red", "blue", "green", "yellow", "black", "white", "dark brown", "pale pink")


@dataclass
class Shot:
    image: Image.Image
    captions: list[str]
    aspect: str | None = None
    origin: str = "corpus"
    licence: str = "CC-BY-4.0"
    quality: int = 90
    split: str | None = None
    strategy: Strategy | None = None


def fair_group(seed, captions=2, aspect="entity.attribute"):
    """An anchor and a twin that are drawn alike, so that nothing says which is which."""
    draw = np.random.default_rng([seed, 1])

    def shot(colour, **fields):
        image = photo(seed, (64, 48))
        image.paste(tuple(draw.integers(0, 256, 3).tolist()), (8, 8, 28, 28))
        return Shot(
            image, [f"A {colour} thing {seed}, view {k}." for k in range(captions)], **fields
        )

    first, second = draw.choice(COLOURS, 2, replace=False)
    return [shot(first), shot(second, aspect=aspect, origin="edit")]


def changed_group(seed, before, after, aspect="entity.attribute", subject="shirt", captions=2):
    """One whose twin says which way it goes."""
    anchor, twin = fair_group(seed, captions, aspect)
    for shot, state in ((anchor, before), (twin, after)):
        shot.captions = [f"A {state} {subject} {seed}, view {k}." for k in range(captions)]
    words = {"subject": subject, "before": before, "after": after, "instruction": "", "query": ""}
    twin.strategy = Strategy(aspect=aspect, method="edit", **words)
    return [anchor, twin]


def write_release(folder, groups, taxonomy=None):
    """Each group is an anchor's `Shot`, then its twins'. Rows keep the order given."""
    (folder / "images").mkdir(parents=True)
    rows = []
    for number, group in enumerate(groups):
        anchor_id = f"{number:06x}{digest(number)[:10]}"
        for place, shot in enumerate(group):
            name = f"{anchor_id}-{place:016x}" if place else anchor_id
            data = encode_jpeg(shot.image, shot.quality)
            (folder / f"images/{name}.jpg").write_bytes(data)
            row = Row(
                id=name,
                anchor_id=anchor_id if place else None,
                origin=shot.origin,
                aspect=shot.aspect,
                strategy=shot.strategy,
                captions=shot.captions,
                original_captions=["A thing."] * len(shot.captions),
                source_image=f"source_{number}.png",
                split=shot.split,
                licence=shot.licence,
                creator=None,
                source_url=None,
                verification="machine",
                provenance=Provenance(),
                file_name=f"images/{name}.jpg",
                sha256=sha256(data),
            )
            rows.append(row)
    metadata = folder / "metadata.jsonl"
    metadata.write_text("".join(json.dumps(row.model_dump(mode="json")) + "\n" for row in rows))
    manifest = _manifest(groups, rows, metadata, taxonomy or load_taxonomy())
    (folder / "manifest.json").write_text(manifest.model_dump_json())
    return folder


def _manifest(groups, rows, metadata, taxonomy):
    counts = Counts(
        anchors=len(groups),
        anchors_with_twins=sum(len(group) > 1 for group in groups),
        twins=len(rows) - len(groups),
        captions=sum(len(row.captions) for row in rows),
        **{tally: {} for tally in ("aspects", "origins", "licences", "verification")},
    )
    return Manifest(
        version="1.0.0",
        created="2026-01-01T00:00:00+00:00",
        ccd_version="0",
        counts=counts,
        funnel=(),
        unfinished_groups=0,
        settings={"licences": {"edit_no_derivatives": False}},
        taxonomy=taxonomy,
        models={},
        prompts={},
        checksums={"metadata.jsonl": sha256_of_file(metadata)}
        | {r.file_name: r.sha256 for r in rows},
    )


def write_npz(path, caption_counts, noise=1.0, seed=0):
    """Captions lie near their image; more noise makes a worse model."""
    draw = np.random.default_rng(seed)
    image = draw.standard_normal((len(caption_counts), 16))
    text = np.repeat(image, caption_counts, axis=0)
    np.savez(path, image=image, text=text + noise * draw.standard_normal(text.shape))
    return path
