"""How often the audit's intervals cover chance with nothing to find, and what it calls a 70.

Run it as `python -m benchmarks.audit_calibration [--runs 200]`.
"""

import argparse
import random
from collections import Counter
from dataclasses import replace

from ccd.core.progress import Progress
from ccd.core.records import Direction
from ccd.evaluation.audit.blind import blind_baselines
from ccd.evaluation.audit.clues import ImageTraits, Pair

WORDS = ("red", "blue", "green", "black", "pale pink", "dark brown")


def drawn_pairs(seed: int, groups: int, twins: int = 1, larger: float = 0.5) -> list[Pair]:
    """All images of a group are drawn alike, but that a twin's file is the larger at these odds."""
    draw, pairs = random.Random(seed), []

    def image(colour: str) -> ImageTraits:
        captions = (f"A {colour} thing {'word' * draw.randrange(6)}{k}." for k in range(2))
        return ImageTraits(tuple(captions), (draw.randrange(60, 70), 48), draw.randrange(999, 9999))

    for group in range(groups):
        before, *afters = draw.sample(WORDS, twins + 1)
        anchor = image(before)
        for after in afters:
            twin = image(after)
            if larger != 0.5:
                step = 1 if draw.random() < larger else -1
                twin = replace(twin, size=anchor.size, file_bytes=anchor.file_bytes + step)
            way = Direction("entity.attribute", "colour", "", before, after)
            pairs.append(Pair(f"{group:05}", way.aspect, "edit", anchor, twin, way))
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    for groups, twins in ((17, 1), (50, 1), (50, 3), (150, 1), (420, 1)):
        covered, measured, clean, planted = (Counter[str]() for _ in range(4))
        for seed in range(runs):
            for found in blind_baselines(drawn_pairs(seed, groups, twins), Progress()):
                if found.interval:
                    measured[found.finding] += 1
                    covered[found.finding] += found.interval[0] <= 50 <= found.interval[1]
                    clean[found.verdict] += 1
            pairs = [replace(p, direction=None) for p in drawn_pairs(seed, groups, twins, 0.7)]
            found = next(b for b in blind_baselines(pairs, Progress()) if b.check == "file_size")
            planted[found.verdict] += 1
        worst = min(
            (name for name in measured if measured[name] == runs),
            key=lambda name: covered[name] / measured[name],
        )
        print(
            f"{groups} groups of {twins}: {covered.total() / measured.total():.1%} cover 50; worst "
            f"{worst}, {covered[worst] / measured[worst]:.1%}. Nothing to find: {dict(clean)}. "
            f"A true 70: {dict(planted)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
