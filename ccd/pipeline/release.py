"""Release: describes each finished group, and writes them all with their card and report."""

from collections import Counter, defaultdict
from functools import cached_property
from itertools import tee
from pathlib import Path
from typing import Any

from ccd.core.errors import InputError
from ccd.core.records import Anchor, Credit
from ccd.core.release_records import (
    Counts,
    Description,
    FinishedGroup,
    Manifest,
    Member,
    Provenance,
    Row,
    less_rejected,
)
from ccd.core.releases import METADATA, newest_release, read_groups, read_manifest, read_rows
from ccd.core.settings import Gate
from ccd.core.templating import render
from ccd.engine.consensus import error_rates
from ccd.engine.duplicates import RETRACTED
from ccd.evaluation.audit.run import SAMPLED_GROUPS, cheap_audit
from ccd.pipeline.amendments import DROPPED, Amendment, amendments_of
from ccd.pipeline.backends import TwinBackends
from ccd.pipeline.corrected_captions import own_captions
from ccd.pipeline.planned import screened_twins
from ccd.pipeline.shaping import OVER_MAX_SHARE, empty_splits_warning, over_the_cap, splits_of
from ccd.pipeline.state import Captioned, GroupRun, GroupTwin
from ccd.pipeline.status import read_status, read_yields
from ccd.release.cut import Cut, write_table
from ccd.release.diff import TwinDiff, paired_groups
from ccd.release.documents import attribution_of, twin_loaders, write_attribution, write_report
from ccd.store.cache import Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import WHOLE_GROUP
from ccd.store.workspace import Workspace

Passed = dict[Gate, tuple[str, ...]]


def _reviews(passed: Passed) -> dict[str, tuple[str, ...]]:
    return {
        "gates_passed": tuple(gate.value for gate in Gate if passed.get(gate)),
        "reviewers": tuple(sorted({who for people in passed.values() for who in people})),
    }


def finished_group(
    group: GroupRun,
    proposed_by: str | None,
    strategy_reviewers: tuple[str, ...],
    captioned: Captioned,
) -> FinishedGroup:
    anchor, credit = group.anchor, group.anchor.credit
    passed = {Gate.CAPTIONS: captioned.reviewers}
    described = Description(
        id=anchor.id,
        anchor_id=None,
        origin="corpus",
        aspect=None,
        strategy=None,
        captions=captioned.by_image[anchor.id],
        original_captions=captioned.originals,
        source_image=anchor.source_image,
        split=anchor.split,
        **credit.model_dump(exclude={"title"}),
        verification="human" if captioned.reviewers else "machine",
        provenance=Provenance(
            title=credit.title,
            described_by=anchor.described_by,
            captioned_by=captioned.writer_of(anchor.id),
            **_reviews(passed),
        ),
    )

    def describe(item: GroupTwin) -> Description:
        twin, added, credit = item.twin, item.addition, _credit_of(item, anchor)
        planners = () if added or item.is_relabelled else strategy_reviewers
        writer = added if added and all(own_captions(added, anchor)) else None
        provenance = Provenance(
            title=credit.title,
            found_as=item.hit.name if item.hit else added and added.name,
            described_by=anchor.described_by,
            proposed_by=added.made_by if added else proposed_by,
            made_by=item.hit.provider if item.hit else item.candidate.made_by,
            attempt=item.attempt,
            seed=item.candidate.seed,
            checked_by=item.checked_by,
            captioned_by=writer.made_by if writer else captioned.writer_of(twin.id),
            alignment=item.alignment,
            **_reviews(passed | {Gate.STRATEGIES: planners, Gate.TWINS: item.reviewers}),
        )
        own = credit.model_dump(exclude={"title"}) | {
            "id": twin.id,
            "anchor_id": anchor.id,
            "origin": twin.strategy.method,
            "aspect": twin.strategy.aspect,
            "strategy": twin.strategy,
            "verification": "human" if captioned.reviewers and item.reviewers else "machine",
            "provenance": provenance,
        }
        return described.model_copy(update=own)

    members = [Member(picture=anchor.picture, description=described)]
    for item in sorted(group.accepted, key=lambda item: item.twin.id):
        texts = {"captions": captioned.by_image[item.twin.id]}
        texts["original_captions"] = captioned.originals
        description = (item.imported or describe(item)).model_copy(update=texts)
        members.append(Member(picture=item.twin.picture, description=description))
    return FinishedGroup(members=tuple(members))


def _credit_of(item: GroupTwin, anchor: Anchor) -> Credit:
    """An edit has its anchor's licence, and its own creator is named after the photo's."""
    if item.hit or not item.addition:
        return item.hit.credit if item.hit else anchor.credit
    photo, own = anchor.credit, item.addition.credit
    return Credit(
        licence=photo.licence,
        creator="; ".join(dict.fromkeys(filter(None, (photo.creator, own.creator)))) or None,
        title=own.title or photo.title,
        source_url=photo.source_url or own.source_url,
    )


class TwinCut(Cut[Manifest]):
    steps: TwinBackends
    tables = numbered_by = (METADATA,)
    diff = TwinDiff

    def run(self) -> tuple[Path, bool]:
        found = super().run()
        settle_released(self.workspace, self.ledger)
        return found

    def _stamp(self) -> object:
        # A change to any finished group makes the ledger forget the stamp.
        settings = self.steps.settings
        own = [*settings.corpus.keep_columns, *settings.release.splits]
        return [settings.images.jpeg_quality, own] if own else settings.images.jpeg_quality

    @cached_property
    def _left_out(self) -> dict[str, str]:
        if not (caps := self.steps.settings.release.max_share):
            return {}
        newest = newest_release(self.workspace.releases)
        released = {row.id for row in read_rows(newest)} if newest else set()
        return over_the_cap(self.ledger.groups.finished(), caps, released)

    def _write_tables(self, draft: Path) -> None:
        if not (count := self.ledger.groups.count_finished_images()):
            raise InputError(
                "No group is finished yet, so there is nothing to release. Run `ccd build`."
            )
        left_out, extras = self._left_out, self._extras()
        splits = splits_of(self.workspace, self.ledger, self.steps, self.progress)
        finished = self.ledger.groups.finished()
        groups = (less_rejected(group, lambda twin: twin.id in left_out) for group in finished)
        members, ahead = tee(member for group in groups for member in group.members)
        jpegs = self._jpegs(((m.description.id, m.picture) for m in ahead), count - len(left_out))

        def row(image: Description, blob: str) -> Row:
            anchor = image.group_id
            shaping = {"extra": extras[anchor], "split": splits.get(anchor, image.split)}
            return Row(**dict(image) | shaping, file_name=f"images/{image.id}.jpg", sha256=blob)

        write_table(draft / METADATA, map(row, (m.description for m in members), jpegs))

    def _extras(self) -> dict[str, dict[str, str]]:
        """By anchor. All have the same keys, also where some come from an earlier dataset."""
        settings, found, read = self.steps.settings, {}, set[str]()
        for group in self.ledger.groups.in_corpus_order():
            read.update(cells := group.anchor.cells)
            kept = (name for name in settings.corpus.keep_columns if name in cells)
            earlier = group.finished.members[0].description.extra if group.finished else {}
            if extra := earlier | {name: "; ".join(cells[name]) for name in kept}:
                found[group.anchor.id] = extra
        if unread := sorted({*settings.source.keep_columns} - read):
            raise InputError(f"No build has read the column {unread[0]} yet. Run `ccd build`.")
        blank = dict.fromkeys((name for extra in found.values() for name in extra), "")
        return defaultdict(blank.copy, {anchor: blank | extra for anchor, extra in found.items()})

    def _manifest(self, draft: Path, making_of: dict[str, Any]) -> Manifest:
        status = read_status(self.workspace, self.ledger)
        counts = Counts.of(read_groups(draft), Counter(self._left_out.values()))
        if warning := empty_splits_warning(self.steps.settings.release.splits, counts.splits):
            self.progress.say(warning)
        return Manifest(
            **making_of,
            **status.model_dump(
                include={"funnel", "unfinished_groups", "per_twin", "older_results", "checker"}
            ),
            counts=counts,
            # So that a workspace which extends this release bars them too.
            withdrawn=dict.fromkeys(sorted(self.ledger.takedowns.pictures()), RETRACTED),
            yields=read_yields(self.ledger, counts),
            error_rates=error_rates(self.ledger, self.steps.settings.review),
            taxonomy=self.steps.taxonomy,
        )

    def _following(
        self, previous: Path, draft: Path, before: Manifest, manifest: Manifest
    ) -> Manifest:
        """Earlier withdrawals are carried on, so that a diff across versions can say why too."""
        withdrawn = dict(before.withdrawn)
        for old, new in paired_groups(previous, draft):
            kept = {row.id for row in new}
            for image in kept:
                withdrawn.pop(image, None)
            for row in old:
                if row.id not in kept:
                    withdrawn[row.id] = _reason(row if new else old[0], self.ledger)
        withdrawn |= dict.fromkeys(withdrawn.keys() & self._left_out, OVER_MAX_SHARE)
        withdrawn = dict(sorted((withdrawn | manifest.withdrawn).items()))
        manifest = manifest.model_copy(update={"withdrawn": withdrawn})
        return super()._following(previous, draft, before, manifest)

    def _images(self, draft: Path) -> dict[str, str]:
        return {row.file_name: row.sha256 for row in read_rows(draft)}

    def _document(self, draft: Path, manifest: Manifest) -> list[str]:
        write_documents(draft, manifest)
        return [path.name for path in sorted(draft.glob("*.*"))]


def settle_released(workspace: Workspace, ledger: Ledger) -> None:
    """Give released images first rank among duplicates, also if a kill came just after the cut."""
    newest = newest_release(workspace.releases)
    if newest and ledger.db.get_meta("settled") != newest.name:
        # This refuses a release of a newer format, whose rows would only seem damaged.
        read_manifest(newest)
        with ledger.db.transaction():
            ledger.claims.settle((row.group_id, row.id) for row in read_rows(newest))
            ledger.db.set_meta("settled", newest.name)


def _reason(row: Row, ledger: Ledger) -> str:
    """Only a slug is published: the text of a takedown request stays in the ledger."""
    if ledger.takedowns.why(row.id):
        return RETRACTED
    if ledger.groups.get(anchor_id := row.group_id) is None:
        skipped = ledger.skipped.why(row.source_image)
        return skipped[0] if skipped else "left_corpus"
    if Amendment(image=row.id) in amendments_of(ledger.verdicts, anchor_id):
        return DROPPED
    slots = ledger.slots.of_group(anchor_id)
    made_at = [key for key, own in screened_twins(anchor_id, slots).items() if own == row.id]
    # People can also reject its strategy as a whole.
    of_twin = {(key.strategy, attempt) for key in made_at for attempt in (0, key.attempt)}
    places = of_twin if row.anchor_id else {(WHOLE_GROUP, 0)}
    for key, slot in slots.items():
        if slot.live and slot.outcome is Outcome.REJECTED and slot.reason and key[:2] in places:
            return slot.reason
    return "replaced" if row.anchor_id else "absent"


def write_documents(release: Path, manifest: Manifest) -> None:
    # The card must disclose where images and captions came from.
    credits, describers, makers = [], Counter[str](), set()
    for row in read_rows(release):
        credits.append(attribution_of(row, row.file_name))
        makers.add(row.provenance.made_by)
        describers.update(filter(None, [None if row.anchor_id else row.provenance.described_by]))
    card = render(
        "card.md",
        manifest=manifest,
        configs=twin_loaders(release),
        audit=cheap_audit(release, manifest.taxonomy),
        sampled_groups=SAMPLED_GROUPS,
        meaning=TwinDiff.explain,
        uses_openverse="openverse" in makers,
        describers=describers,
    )
    (release / "README.md").write_text(card, encoding="utf-8")
    write_attribution(release, credits)
    write_report(release, manifest, read_groups(release))
