"""Admits the twins of an earlier dataset. They keep their pixels and captions."""

from contextlib import suppress

from ccd.core.errors import Rejection
from ccd.core.licences import allowed_by
from ccd.core.records import UNKNOWN_LICENCE, Candidate, ScreenRequest, Strategy, Twin
from ccd.core.releases import Description, FinishedGroup, Member, less_rejected
from ccd.core.wording import wordings
from ccd.engine.duplicates import RETRACTED
from ccd.engine.item_slots import Unfinished
from ccd.pipeline.amendments import require_kept
from ccd.pipeline.state import GroupRun, GroupTwin
from ccd.store.claims import Claim
from ccd.store.slots import SlotKey

IMPORTED = "imported"
# Beside a workspace's own strategies, imported twins are numbered from here.
_FIRST_BESIDE = 101


def stands_whole(group: GroupRun) -> bool:
    return bool(group.anchor.imported) and not (group.additions or group.was_proposed)


def whole_group(group: GroupRun) -> FinishedGroup:
    """The group as its dataset has it, less the twins that cannot be released."""
    return _Import(group).whole_group()


def beside_own_twins(group: GroupRun) -> list[GroupTwin]:
    """The dataset's twins, as further members of a group that has twins of its own."""
    return _Import(group).beside(group.accepted) if group.anchor.imported else []


class _Import:
    def __init__(self, group: GroupRun) -> None:
        self._group = group
        self._settings = group.settings
        self._claims = group.claims
        self._slots = group.slots
        self._anchor = group.anchor
        stored = group.backends.pictures.blobs.get(group.anchor.imported or "")
        self._members = FinishedGroup.model_validate_json(stored).members

    def whole_group(self) -> FinishedGroup:
        anchor, *twins = self._members
        # A release of ours has been through every check.
        vetted = self._members if anchor.description.provenance.made_by != IMPORTED else ()
        if not vetted:
            anchor = anchor.model_copy(update={"description": self._credited(anchor.description)})
        kept = self._admitted(dict(enumerate(twins, start=1)), vetted, anchor.description.captions)
        self._claims.release_twins(self._anchor.id, keep=set(kept))
        if not kept:
            return less_rejected(FinishedGroup(members=(anchor, *twins)), lambda twin: True)
        return FinishedGroup(members=(anchor, *kept.values()))

    def beside(self, own: list[GroupTwin]) -> list[GroupTwin]:
        ids = {item.twin.id for item in own}
        numbered = enumerate(self._members[1:], start=_FIRST_BESIDE)
        others = {number: twin for number, twin in numbered if twin.description.id not in ids}
        if others:
            # Their claims from when the group stood whole would be taken for copies of them.
            keep = {item.strategy_number for item in own} | others.keys()
            self._claims.release_twins(self._anchor.id, keep)
        return [
            GroupTwin(
                Twin(
                    id=twin.description.id,
                    picture=twin.picture,
                    strategy=twin.description.strategy or _unstated(twin.description),
                    captions=twin.description.captions,
                ),
                number,
                attempt=0,
                candidate=Candidate(blob=twin.picture.blob, made_by=IMPORTED),
                imported=twin.description,
            )
            for number, twin in self._admitted(others, (), self._anchor.captions).items()
        ]

    def _admitted(
        self, twins: dict[int, Member], vetted: tuple[Member, ...], anchors: tuple[str, ...]
    ) -> dict[int, Member]:
        kept, taken, is_unfinished = {}, wordings(anchors), False
        for number, twin in twins.items():
            try:
                with suppress(Rejection):
                    require_kept(self._group, number, 0, twin.description.id)
                    admitted = (
                        twin if twin in vetted else self._screened(number, twin, anchors, taken)
                    )
                    self._claim(number, admitted)
                    kept[number] = admitted
                    taken |= wordings(twin.description.captions)
            except Unfinished:
                is_unfinished = True
        if is_unfinished:
            raise Unfinished
        return kept

    def _screened(
        self, number: int, twin: Member, anchors: tuple[str, ...], taken: set[str]
    ) -> Member:
        described = self._credited(twin.description)
        licence, policy = described.licence, self._settings.licences.policy
        is_allowed = {
            "edit": self._settings.may_edit(licence),
            "search": allowed_by(policy, licence),
        }
        if not is_allowed.get(described.origin, True):
            detail = f"{licence} does not allow a twin by {described.origin}"
            raise self._reject(number, "licence", "licence_not_allowed", detail)
        if len(described.captions) != len(anchors) or wordings(described.captions) & taken:
            detail = f"it needs {len(anchors)} captions that no other image in its group has"
            raise self._reject(number, "captioned", "indistinguishable", detail)
        # It is screened as another photo is, which leaves its pixels as they are.
        request = ScreenRequest(
            anchor=self._anchor.picture,
            candidate=Candidate(blob=twin.picture.blob, made_by=IMPORTED),
            strategy=_unstated(described).model_copy(update={"method": "search"}),
        )
        self._slots.resolve(SlotKey(number, 0, "screen"), request)
        return Member(picture=twin.picture, description=described)

    def _credited(self, image: Description) -> Description:
        """An edit has its anchor's licence, and so has an image that may be one and states none."""
        is_unstated = image.licence == UNKNOWN_LICENCE and image.origin != "search"
        if not (is_unstated or image.origin == "edit"):
            return image
        credit = self._anchor.credit
        inherited = {
            "licence": credit.licence,
            "creator": image.creator or credit.creator,
            "source_url": image.source_url or credit.source_url,
        }
        return image.model_copy(update=inherited)

    def _claim(self, number: int, twin: Member) -> None:
        """In a whole group it outranks any new copy of it."""
        is_whole = number < _FIRST_BESIDE
        claim = Claim(self._anchor.id, number, twin.description.id, twin.picture, settled=is_whole)
        if objection := self._claims.retractions.objection(claim.item_id, twin.picture):
            raise self._reject(number, "retraction", RETRACTED, objection)
        if (winner := self._claims.resolve(claim)) and not is_whole:
            raise self._reject(number, "unique", "duplicate", f"it is the same picture as {winner}")

    def _reject(self, number: int, step: str, reason: str, detail: str) -> Rejection:
        return self._slots.reject(SlotKey(number, 0, step), reason, detail)


def _unstated(twin: Description) -> Strategy:
    blank = dict.fromkeys(("subject", "before", "after", "instruction", "query"), "")
    method = "edit" if twin.origin == "edit" else "search"
    return Strategy.model_validate(blank | {"aspect": twin.aspect, "method": method})
