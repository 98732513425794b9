"""The share of a budget that ends in released groups, against a stand-in provider.

python -m benchmarks.budget [--photos 400] [--dollars 2 5] [--refused 0 0.1 0.3]
"""

import argparse
import os
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

from ccd.core import retry
from ccd.core.hashing import digest
from tests.support.photos import write_corpus
from tests.support.projects import Project, rows_of
from tests.support.providers import KEY, Provider, refuse_edits


def dollars_in_released_groups(project: Project, released: set[str], provider: Provider) -> float:
    """All that unreleased groups and the checker's trials have cost counts as lost."""
    with project.workspace.reading() as ledger:
        asked = Counter[tuple[str, bool]]()
        for group in ledger.groups.in_corpus_order():
            for key, slot in ledger.slots.of_group(group.anchor.id).items():
                asked[key.step, group.anchor.id in released] += slot.is_final
        dollars = 0.0
        for step, (jobs, usage) in ledger.spend.by_step().items():
            cost = (
                usage.input_tokens * provider.prices[0] + usage.output_tokens * provider.prices[1]
            ) / 1e6
            cost += usage.model_calls * provider.prices[2] * (step == "edit")
            dollars += cost * asked[step, True] / max(jobs, asked[step, True], 1)
    return dollars


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--photos", type=int, default=400)
    parser.add_argument("--dollars", type=float, nargs="+", default=[2, 5])
    parser.add_argument("--refused", type=float, nargs="+", default=[0, 0.1, 0.3])
    parser.add_argument("--seed", type=int, default=0, help="The first photo's.")
    options = parser.parse_args()
    os.environ.update(CCD_VLM_API_KEY=KEY, CCD_EDIT_API_KEY=KEY)
    retry.FIRST_PAUSE_SECONDS = 0.01
    with tempfile.TemporaryDirectory() as folder:
        corpus = write_corpus(
            Path(folder, "corpus"), range(options.seed, options.seed + options.photos)
        )
        for dollars, share in product(options.dollars, options.refused):
            with Provider() as provider:
                refuse_edits(provider, share)
                tables = {
                    "profile": "hosted",
                    "backends": {"search": []},
                    "budget": {"dollars": dollars},
                }
                tables |= {"vlm": {"urls": [provider.url]}, "edit": {"url": provider.url}}
                project = Project(Path(folder, digest(dollars, share)), corpus, tables)
                result = project.build()
            groups = {row.id for row in rows_of(result) if row.anchor_id is None}
            used = dollars_in_released_groups(project, groups, provider) / provider.dollars
            print(
                f"${dollars:g}, {share:.0%} refused: ${provider.dollars:.2f} spent, "
                f"{used:.1%} of it in the {len(groups)} released groups",
                flush=True,
            )


if __name__ == "__main__":
    main()
