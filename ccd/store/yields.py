"""The queries behind each aspect's yield."""

from collections.abc import Iterator

from ccd.store.database import LedgerPart

_TAKEN = "JOIN groups USING (anchor_id) WHERE present = 1 AND state != 'rejected'"


class Yields(LedgerPart):
    def strategies(self) -> Iterator[tuple[str, int, str, bool]]:
        """Each one's anchor, number and aspect, and whether its group is finished."""
        return self._db.run(
            "SELECT anchor_id, plan.key + 1, json_extract(plan.value, '$.aspect'), "
            "state = 'finished' FROM slots, json_each(result, '$.strategies') AS plan "
            f"{_TAKEN} AND live = 1 AND stage = 'propose' AND step = 'propose' "
            "AND outcome = 'done' "
            "UNION ALL SELECT anchor_id, number, json_extract(addition, '$.strategy.aspect'), "
            f"state = 'finished' FROM additions {_TAKEN}"
        )

    def proposals(self, start: int, end: int) -> list[str]:
        """Of the groups at these places in the corpus, as JSON."""
        return self._db.column(
            "SELECT result FROM groups INDEXED BY groups_in_order CROSS JOIN slots "
            "USING (anchor_id) WHERE present = 1 AND position >= ? AND position < ? "
            "AND strategy = 0 AND +step = 'propose' AND +live AND +outcome = 'done'",
            start,
            end,
        )

    def turning_points(self) -> Iterator[tuple[str, int, str, str, str]]:
        """The anchor, strategy, step, outcome and reason of the slots that decide a fate."""
        columns = (
            "SELECT anchor_id, strategy, step, outcome, reason, attempt, "
            "stage = 'caption' AS is_last FROM slots"
        )
        rows = self._db.run(
            f"{columns} WHERE live = 1 AND stage != 'ingest' AND outcome != 'done' UNION ALL "
            f"{columns} WHERE live = 1 AND stage IN ('review', 'caption') "
            "AND step IN ('accepted', 'captioned') AND outcome = 'done' "
            "ORDER BY attempt, is_last"
        )
        return (row[:5] for row in rows)

    def twins(self) -> Iterator[tuple[str, str | None]]:
        """Those of finished groups: each one's final aspect, and its strategy as JSON."""
        return self._db.run(
            "SELECT json_extract(member.value, '$.description.aspect'), "
            "json_extract(member.value, '$.description.strategy') "
            "FROM groups, json_each(finished, '$.members') AS member "
            "WHERE present = 1 AND state = 'finished' AND twins AND member.key"
        )
