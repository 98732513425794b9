"""Release: describes each finished group, and writes them all with their card and report."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import tee
from pathlib import Path
from typing import Any

from ccd.core.errors import InputError
from ccd.core.licences import licence_url, terms
from ccd.core.records import UNCHECKED, Anchor, Credit, Screened, twin_id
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
from ccd.core.releases import (
    METADATA,
    is_release,
    newest_release,
    read_groups,
    read_manifest,
    read_rows,
)
from ccd.core.settings import Gate
from ccd.core.templating import render
from ccd.engine.duplicates import RETRACTED
from ccd.engine.error_rates import error_rates
from ccd.evaluation.audit.cheap import SAMPLED_GROUPS, cheap_audit
from ccd.pipeline.amendments import DROPPED, Amendment, amendments_of
from ccd.pipeline.corrected_captions import own_captions
from ccd.pipeline.shaping import OVER_MAX_SHARE, over_the_cap
from ccd.pipeline.splits import splits_of, tied_anchors
from ccd.pipeline.state import Captioned, GroupRun, GroupTwin
from ccd.pipeline.status import read_status
from ccd.pipeline.steps import TwinSteps
from ccd.pipeline.yields import read_yields
from ccd.release.cut import Cut, write_table
from ccd.release.diff import TwinDiff, paired_groups
from ccd.release.documents import write_attribution, write_report
from ccd.release.hub import twin_loaders
from ccd.store.cache import Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import WHOLE_GROUP, GroupSlots
from ccd.store.workspace import Workspace

Passed = dict[Gate, tuple[str, ...]]
_TALLIED = {
    "aspects": "aspect",
    "origins": "origin",
    "licences": "licence",
    "verification": "verification",
}
_STRADDLING = (
    "have a near copy in another of the corpus's own splits. `ccd audit` names the pairs, and "
    "release.splits draws new splits that keep them together."
)
_MOVED = (
    "change their split, to follow new shares, a near copy or release.split_by. Do not test on "
    "this release a model that was trained on the earlier splits."
)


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
    anchor, accepted = group.anchor, group.accepted
    shared = Provenance(
        described_by=anchor.described_by, captioned_by=captioned.writer_of(anchor.id)
    )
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
        licence=anchor.credit.licence,
        creator=anchor.credit.creator,
        source_url=anchor.credit.source_url,
        verification="human" if captioned.reviewers else "machine",
        provenance=shared.model_copy(update={"title": anchor.credit.title, **_reviews(passed)}),
    )
    members = [Member(picture=anchor.picture, description=described)]
    for item in sorted(accepted, key=lambda item: item.twin.id):
        captions = {
            "captions": captioned.by_image[item.twin.id],
            "original_captions": captioned.originals,
        }
        if item.imported:
            members.append(
                Member(
                    picture=item.twin.picture, description=item.imported.model_copy(update=captions)
                )
            )
            continue
        twin, added, credit = item.twin, item.addition, _credit_of(item, anchor)
        planners = () if added or item.is_relabelled else strategy_reviewers
        gates = {Gate.STRATEGIES: planners, Gate.TWINS: item.reviewers}
        how = {
            "title": credit.title,
            "found_as": item.hit.name if item.hit else added and added.name,
            "proposed_by": added.made_by if added else proposed_by,
            "made_by": item.hit.provider if item.hit else item.candidate.made_by,
            "attempt": item.attempt,
            "seed": item.candidate.seed,
            "checked_by": item.checked_by,
            "captioned_by": added.made_by
            if added and all(own_captions(added, anchor))
            else captioned.writer_of(twin.id),
            "alignment": item.alignment,
            **_reviews(passed | gates),
        }
        changes = captions | {
            "id": twin.id,
            "anchor_id": anchor.id,
            "origin": twin.strategy.method,
            "aspect": twin.strategy.aspect,
            "strategy": twin.strategy,
            "licence": credit.licence,
            "creator": credit.creator,
            "source_url": credit.source_url,
            "verification": "human" if captioned.reviewers and item.reviewers else "machine",
            "provenance": shared.model_copy(update=how),
        }
        members.append(
            Member(picture=twin.picture, description=described.model_copy(update=changes))
        )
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
    steps: TwinSteps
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
        left_out, groups = self._left_out, self.ledger.groups.finished()
        extras, splits = self._extras(), self._splits()
        members, ahead = tee(
            m
            for group in groups
            for m in less_rejected(group, lambda twin: twin.id in left_out).members
        )
        jpegs = self._jpegs(((m.description.id, m.picture) for m in ahead), count - len(left_out))

        def row(image: Description, blob: str) -> Row:
            anchor = image.anchor_id or image.id
            shaping = {"extra": extras[anchor], "split": splits.get(anchor, image.split)}
            return Row(**dict(image) | shaping, file_name=f"images/{image.id}.jpg", sha256=blob)

        write_table(draft / METADATA, map(row, (m.description for m in members), jpegs))

    def _extras(self) -> dict[str, dict[str, str]]:
        """By anchor. All have the same keys, also where some come from an earlier dataset."""
        settings, found, read = self.steps.settings, {}, set[str]()
        for group in self.ledger.groups.in_corpus_order():
            read.update(cells := group.anchor.cells)
            own = {
                name: "; ".join(cells[name])
                for name in settings.corpus.keep_columns
                if name in cells
            }
            if (
                extra := (group.finished.members[0].description.extra if group.finished else {})
                | own
            ):
                found[group.anchor.id] = extra
        if unread := sorted({*settings.source.keep_columns} - read):
            raise InputError(f"No build has read the column {unread[0]} yet. Run `ccd build`.")
        blank = dict.fromkeys((name for extra in found.values() for name in extra), "")
        return defaultdict(blank.copy, {anchor: blank | extra for anchor, extra in found.items()})

    def _splits(self) -> dict[str, str | None]:
        """By anchor, where they are not simply the corpus's own."""
        wanted, groups = self.steps.settings.release, self.ledger.groups.in_corpus_order
        stated = {} if wanted.splits else {g.anchor.id: g.anchor.split for g in groups()}
        if not (wanted.splits or len(set(stated.values())) > 1):
            return {}
        released, shares = self._earlier_splits()
        tied = tied_anchors(groups(), wanted.split_by or "", self.steps.pictures)
        # Other shares ask for a new draw.
        splits = splits_of(
            tied, stated or (released if shares == wanted.splits else {}), wanted.splits
        )
        is_left_alone = stated and not wanted.split_by
        was = stated if is_left_alone else stated | released
        if moved := [
            g.anchor for g in groups() if was.get(g.anchor.id) not in (None, splits[g.anchor.id])
        ]:
            news = _STRADDLING if is_left_alone else _MOVED
            self.progress.say(f"{len(moved)} photos, such as {moved[0].source_image}, {news}")
        return {} if is_left_alone else splits

    def _earlier_splits(self) -> tuple[dict[str, str | None], object]:
        """Those of the newest release, or of the one that is extended; and its shares."""
        extended = self.workspace.root / (self.steps.settings.corpus.extends or "")
        earlier = newest_release(self.workspace.releases) or extended
        if not is_release(earlier):
            return {}, None
        shares = read_manifest(earlier).settings.get("release", {}).get("splits")
        return {row.id: row.split for row in read_rows(earlier) if not row.anchor_id}, shares

    def _manifest(self, draft: Path, making_of: dict[str, Any]) -> Manifest:
        status = read_status(self.workspace, self.ledger)
        counts = count_contents(read_groups(draft), Counter(self._left_out.values()))
        return Manifest(
            **making_of,
            **status.model_dump(
                include={"funnel", "unfinished_groups", "per_twin", "older_results", "checker"}
            ),
            counts=counts,
            # So that a workspace which extends this release bars them too.
            withdrawn=dict.fromkeys(sorted(self.ledger.takedowns.pictures()), RETRACTED),
            yields=read_yields(self.ledger, counts),
            error_rates=error_rates(self.ledger, self.steps.chosen.settings.review),
            taxonomy=self.steps.chosen.taxonomy,
        )

    def _following(
        self, previous: Path, draft: Path, before: Manifest, manifest: Manifest
    ) -> Manifest:
        withdrawn = withdrawals(previous, draft, before.withdrawn, self.ledger)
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
            ledger.claims.settle((row.anchor_id or row.id, row.id) for row in read_rows(newest))
            ledger.db.set_meta("settled", newest.name)


def count_contents(groups: Iterator[list[Row]], left_out: dict[str, int]) -> Counts:
    totals, tallies = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for group in groups:
        totals.update(anchors=1, anchors_with_twins=len(group) > 1, twins=len(group) - 1)
        tallies["splits"].update(filter(None, [group[0].split]))
        for row in group:
            totals.update(
                captions=len(row.captions), unchecked=row.provenance.checked_by == UNCHECKED
            )
            for name, field in _TALLIED.items():
                tallies[name].update(filter(None, [getattr(row, field)]))
    most_first = {name: dict(tallies[name].most_common()) for name in _TALLIED}
    splits = dict(sorted(tallies["splits"].items()))
    return Counts(**totals, **most_first, splits=splits, over_max_share=left_out)


def withdrawals(old: Path, new: Path, earlier: Mapping[str, str], ledger: Ledger) -> dict[str, str]:
    """`earlier` is carried on, so that a diff across several versions can say why too."""
    reasons = dict(earlier)
    for before, after in paired_groups(old, new):
        kept = {row.id for row in after}
        for image in kept:
            reasons.pop(image, None)
        for row in before:
            if row.id not in kept:
                reasons[row.id] = _reason(row, ledger) if after else _reason(before[0], ledger)
    return reasons


def _reason(row: Row, ledger: Ledger) -> str:
    """Only a slug is published: the text of a takedown request stays in the ledger."""
    if ledger.takedowns.why(row.id):
        return RETRACTED
    anchor_id = row.anchor_id or row.id
    if ledger.groups.get(anchor_id) is None:
        skipped = ledger.skipped.why(row.source_image)
        return skipped[0] if skipped else "left_corpus"
    if Amendment(image=row.id) in amendments_of(ledger.verdicts, anchor_id):
        return DROPPED
    slots = ledger.slots.of_group(anchor_id)
    places = _places_of(row.id, anchor_id, slots) if row.anchor_id else {(WHOLE_GROUP, 0)}
    for key, slot in slots.items():
        if slot.live and slot.outcome is Outcome.REJECTED and slot.reason and key[:2] in places:
            return slot.reason
    return "replaced" if row.anchor_id else "absent"


def _places_of(image: str, anchor_id: str, slots: GroupSlots) -> set[tuple[int, int]]:
    """The attempt that made a twin, and its strategy, which people can reject as a whole."""
    return {
        (key.strategy, attempt)
        for key, slot in slots.items()
        if key.step == "screen"
        and slot.result
        and twin_id(anchor_id, slot.read(Screened).picture) == image
        for attempt in (0, key.attempt)
    }


def write_documents(release: Path, manifest: Manifest) -> None:
    card = render(
        "card.md",
        manifest=manifest,
        configs=twin_loaders(release),
        audit=cheap_audit(release, manifest.taxonomy),
        sampled_groups=SAMPLED_GROUPS,
        meaning=TwinDiff.explain,
        **_sources(read_rows(release)),
        terms=terms,
        licence_url=licence_url,
    )
    (release / "README.md").write_text(card, encoding="utf-8")
    write_attribution(release, read_rows(release))
    write_report(release, manifest, read_groups(release))


def _sources(rows: Iterable[Row]) -> dict[str, object]:
    """What the card must disclose about where images and captions came from."""
    describers, makers = Counter[str](), set()
    for row in rows:
        makers.add(row.provenance.made_by)
        describers.update(filter(None, [None if row.anchor_id else row.provenance.described_by]))
    return {"uses_openverse": "openverse" in makers, "describers": describers}
