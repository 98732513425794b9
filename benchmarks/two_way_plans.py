"""How many of a model's plans are two-way changes, and how many effective pairs they would give.

    python -m benchmarks.two_way_plans PHOTOS OUT [--url URL --model NAME] [--anchors 500]

PHOTOS is a corpus. Without --url, the requests wait in OUT/mailbox, which benchmarks/mailbox.py
describes. Every photo is asked as in a first wave, with no reverses wanted. The simulation then
draws photos from these, and lets the real proposer choose among the offers that each one got. So
it assumes no obedience of the model. A share of the edits fails, at random.
"""

import argparse
import random
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.mailbox import Mailbox
from ccd.backends.vlm.roles import VlmProposer
from ccd.core.directions import direction_of, effective_pairs, leads_of
from ccd.core.records import Direction, ProposeRequest, Strategy
from ccd.pipeline.balance import wave_start
from tests.support.projects import Project

Choice = tuple[VlmProposer, ProposeRequest, list[Strategy]]


def offers_by_photo(project: Project) -> list[list[Choice]]:
    found: dict[str, list[Choice]] = {}
    choose = VlmProposer.most_wanted

    def noting(self: VlmProposer, request: ProposeRequest, offers: list[Strategy]) -> Strategy:
        found.setdefault(request.anchor_id, []).append((self, request, offers))
        return choose(self, request, offers)

    with (
        patch("ccd.pipeline.balance.wave_start", lambda position: 0),
        patch.object(VlmProposer, "most_wanted", noting),
    ):
        project.build(until="propose")
    return [found[anchor] for anchor in sorted(found)]


def simulated(photos: list[list[Choice]], anchors: int, failing: float, seed: int) -> float:
    """The effective pairs, as a share of the twins."""
    draw, planned, leads, twins = random.Random(seed), Counter[Direction](), (), []
    for place in range(anchors):
        leads = leads_of(planned) if place == wave_start(place) else leads
        for proposer, request, offers in draw.choice(photos):
            plan = proposer.most_wanted(request.model_copy(update={"leads": leads}), offers)
            if (way := direction_of(plan)) and way.change:
                planned[way] += 1
            if draw.random() >= failing:
                twins.append((way, plan.method))
    return effective_pairs(*zip(*twins, strict=True)) / len(twins)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--url")
    parser.add_argument("--model", default="mailbox")
    parser.add_argument("--anchors", type=int, default=500)
    parser.add_argument("--failing", type=float, default=0.25)
    options = parser.parse_args()
    with ExitStack() as stack:
        url = options.url or stack.enter_context(Mailbox(options.out.resolve() / "mailbox")).url
        vlm = {"model": options.model, "urls": [url]}
        vlm |= {} if options.url else {"concurrency": 256, "timeout_seconds": 1e5}
        base = {"profile": "gpu", "vlm": vlm, "backends": {"editor": "none", "search": []}}
        # A new workspace, since one that has its plans asks nothing.
        workspace = stack.enter_context(TemporaryDirectory())
        photos = offers_by_photo(Project(workspace, options.photos.resolve(), base))
    choices = [choice for photo in photos for choice in photo]
    for name, plans in (
        ("offers", [offer for *_, offers in choices for offer in offers]),
        ("plans", [proposer.most_wanted(*asked) for proposer, *asked in choices]),
    ):
        filed = Counter(p.aspect for p in plans if (way := direction_of(p)) and way.change)
        print(
            f"{len(photos)} photos, {len(plans)} {name}, {filed.total() / len(plans):.0%} two-way"
        )
    for aspect, count in sorted(Counter(plan.aspect for plan in plans).items()):
        print(f"{aspect:22} {filed[aspect]:3} of {count:3}")
    shares = [simulated(photos, options.anchors, options.failing, seed) for seed in range(20)]
    print(
        f"{options.anchors} anchors keep {mean(shares):.0%} of their twins as effective pairs "
        f"({min(shares):.0%} to {max(shares):.0%} in 20 runs)"
    )


if __name__ == "__main__":
    main()
