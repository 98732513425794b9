"""How many of a model's plans are two-way changes, and how many effective pairs they would give.

    python -m benchmarks.two_way_plans PHOTOS OUT [--url URL --model NAME] [--anchors 500]

PHOTOS is a corpus. Without --url, the requests wait in OUT/mailbox, which benchmarks/mailbox.py
describes; a wave's appear once the wave before is answered. The simulation then draws photos from
these, and lets the real proposer choose among the offers that each one got. So the model cannot
answer the reverses that a longer build would want. It is run with all edits kept, and with a
quarter of them lost at random.
"""

import argparse
import random
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks.mailbox import Mailbox
from ccd.backends.vlm.roles import VlmProposer
from ccd.core.directions import direction_of, effective_size, leads_of, two_way_weights
from ccd.core.records import Direction, ProposeRequest, Strategy
from ccd.pipeline.propose import told_up_to
from tests.support.projects import Project

Photo = tuple[VlmProposer, ProposeRequest, dict[str, list[Strategy]]]


def offers_by_photo(project: Project) -> list[Photo]:
    found: dict[str, Photo] = {}
    choose = VlmProposer.choose

    def noting(*photo: Any) -> list[Strategy]:
        found[photo[1].anchor_id] = photo
        return choose(*photo)

    with patch.object(VlmProposer, "choose", noting):
        project.build(until="propose")
    return [found[anchor] for anchor in sorted(found)]


def simulated(photos: list[Photo], anchors: int, failing: float, seed: int) -> float:
    """The effective pairs, as a share of the twins."""
    draw, planned, twins, leads_at = random.Random(seed), Counter[Direction](), [], []
    for place in range(anchors):
        leads_at.append(leads_of(planned))
        leads = leads_at[told_up_to(place)]
        proposer, request, offers = draw.choice(photos)
        for plan in proposer.choose(request.model_copy(update={"leads": leads}), offers):
            if (way := direction_of(plan)) and way.change:
                planned[way] += 1
            if draw.random() >= failing:
                twins.append((way, plan.method))
    return effective_size(two_way_weights(*zip(*twins, strict=True))) / len(twins)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--url")
    parser.add_argument("--model", default="mailbox")
    parser.add_argument("--anchors", type=int, default=500)
    options = parser.parse_args()
    with ExitStack() as stack:
        url = options.url or stack.enter_context(Mailbox(options.out.resolve() / "mailbox")).url
        vlm = {"model": options.model, "urls": [url]}
        vlm |= {} if options.url else {"concurrency": 256, "timeout_seconds": 1e5}
        base = {"profile": "gpu", "vlm": vlm, "backends": {"editor": "none", "search": []}}
        # A new workspace, since one that has its plans asks nothing.
        workspace = stack.enter_context(TemporaryDirectory())
        photos = offers_by_photo(Project(workspace, options.photos.resolve(), base))
    plans = [plan for proposer, *asked in photos for plan in proposer.choose(*asked)]
    filed = Counter(plan.aspect for plan in plans if (way := direction_of(plan)) and way.change)
    print(f"{len(photos)} photos, {len(plans)} plans, {filed.total() / len(plans):.0%} two-way")
    for aspect, count in sorted(Counter(plan.aspect for plan in plans).items()):
        print(f"{aspect:22} {filed[aspect]:3} of {count:3}")
    for failing in (0, 0.25):
        shares = [simulated(photos, options.anchors, failing, seed) for seed in range(20)]
        print(
            f"{options.anchors} anchors, {failing:.0%} of edits lost: effective pairs are "
            f"{mean(shares):.1%} of the twins ({min(shares):.0%} to {max(shares):.0%} in 20 runs)"
        )


if __name__ == "__main__":
    main()
