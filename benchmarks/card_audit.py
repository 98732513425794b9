"""Times the checks in a release's card at 200,000 images, against just reading its metadata.

Run it as `python -m benchmarks.card_audit [--groups 50000]`.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from benchmarks.evaluation import timed
from ccd.core.releases import read_rows
from ccd.core.taxonomy import load_taxonomy
from ccd.evaluation.audit.run import cheap_audit
from tests.support.releases import fair_group, write_release

TWINS = 3


def write_large_release(folder: Path, groups: int) -> None:
    """All rows name one image file, of which the checks read only the header."""
    model = next(read_rows(write_release(folder, [fair_group(0)]))).model_dump(mode="json")
    draw, aspects = random.Random(0), load_taxonomy().ids
    vocabulary = [f"word{number}" for number in range(5000)]
    with (folder / "metadata.jsonl").open("w") as metadata:
        for group in range(groups):
            stems = [" ".join(draw.choices(vocabulary, k=25)) for _ in range(5)]
            for place in range(TWINS + 1):
                ends = (" ".join(draw.choices(vocabulary, k=draw.randint(1, 9))) for _ in stems)
                row = {
                    "id": f"{group:016x}",
                    "captions": list(map(" ".join, zip(stems, ends, strict=True))),
                }
                if place:
                    row |= {"id": f"{row['id']}-{place}", "anchor_id": row["id"]}
                    row |= {"origin": "edit", "aspect": draw.choice(aspects)}
                metadata.write(json.dumps(model | row) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=50_000)
    groups = parser.parse_args().groups
    with tempfile.TemporaryDirectory() as name:
        release = Path(name)
        write_large_release(release, groups)
        print(f"{groups * (TWINS + 1):,} images, with five captions of about 30 words each")
        _, reading = timed("reading the metadata", lambda: sum(1 for _ in read_rows(release)))
        audit, checking = timed("the card's checks", cheap_audit, release)
    leaks = sum(baseline.verdict == "leak" for baseline in audit.baselines)
    print(f"  {checking / reading:.1f}x the reading; {leaks} of {len(audit.baselines)} tests leak")


if __name__ == "__main__":
    main()
