"""Brings the ledger's anchors in line with the corpus."""

from itertools import islice

from ccd.pipeline.backends.pool import PoolImage, PoolIndex
from ccd.pipeline.corpus.entries import Corpus, Entry
from ccd.pipeline.engine.copies import are_copies
from ccd.pipeline.engine.scanning import Scanner
from ccd.pipeline.engine.toolkit import Context, toolkit_for
from ccd.pipeline.engine.work import Runner
from ccd.pipeline.errors import InputError
from ccd.pipeline.hashing import ID_DIGITS
from ccd.pipeline.images.hash_index import HashIndex
from ccd.pipeline.progress import Progress
from ccd.pipeline.records import Anchor, Picture
from ccd.pipeline.stages.probe import Probe
from ccd.pipeline.store.ledger import Ledger


def nothing_usable(corpus: Corpus, example: str) -> InputError:
    return InputError(
        f"None of the images in this corpus ({corpus.format}) can be used. They were looked for "
        f"in {corpus.images}; {example}. If they lie elsewhere, name the folder with --images, "
        "or with `images` in ccd.toml."
    )


class Ingest:
    """Lists the corpus in temporary tables, then applies the difference in one transaction."""

    def __init__(self, ledger: Ledger, runner: Runner, context: Context, corpus: Corpus) -> None:
        self._ledger = ledger
        self._db = ledger.db
        self._corpus = corpus
        self._scanner = Scanner(ledger, runner, context, corpus, is_pool=False)
        self._pictures = toolkit_for(context).pictures
        self._radius = context.settings.screen.duplicate_radius
        self._index = HashIndex()
        self._usable = 0

    def run(self, limit: int | None, progress: Progress) -> None:
        for table, columns in (
            ("listed", "anchor_id TEXT PRIMARY KEY, position, name, anchor"),
            ("unusable", "position PRIMARY KEY, name, reason, detail"),
        ):
            self._db.run(f"DROP TABLE IF EXISTS temp.{table}")
            self._db.run(f"CREATE TEMP TABLE {table} ({columns})")
        progress.start(
            "Reading the corpus", min(filter(None, (limit, self._corpus.size)), default=None)
        )
        entries, position = self._corpus.entries(), 0
        while limit is None or self._usable < limit:
            began = position
            for entry, probe in self._scanner.scan(islice(entries, limit and limit - self._usable)):
                self._list(position, entry, probe)
                position += 1
                progress.advance()
            if position == began:
                break
        if not self._usable:
            example = self._db.value("SELECT name || ': ' || detail FROM unusable")
            raise nothing_usable(self._corpus, example or "the corpus lists none")
        with self._db.transaction():
            self._apply()

    def _list(self, position: int, entry: Entry, probe: Probe) -> None:
        if not (probe.picture and probe.sha256):
            self._skip(position, entry.name, probe.reason, probe.detail)
            return
        anchor = Anchor(
            id=probe.sha256[:ID_DIGITS],
            picture=probe.picture,
            captions=tuple(entry.captions),
            source_image=entry.name,
            split=entry.split,
            credit=entry.credit,
        )
        if copy := self._earlier_copy(anchor.picture):
            earlier_position, earlier = copy
            if not self._is_settled(anchor.id) or self._is_settled(earlier.id):
                self._skip_copy(position, anchor, earlier)
                return
            self._skip_copy(earlier_position, earlier, anchor)
            self._db.run("DELETE FROM listed WHERE anchor_id = ?", earlier.id)
            self._index.remove(earlier.id)
            self._usable -= 1
        row = (anchor.id, position, entry.name, anchor.model_dump_json())
        self._db.run("INSERT INTO listed VALUES (?, ?, ?, ?)", *row)
        self._index.add(anchor.id, anchor.picture.phash)
        self._usable += 1

    def _earlier_copy(self, picture: Picture) -> tuple[int, Anchor] | None:
        for anchor_id in self._index.near(picture.phash, self._radius):
            position, stored = self._db.run(
                "SELECT position, anchor FROM listed WHERE anchor_id = ?", anchor_id
            ).fetchone()
            earlier = Anchor.model_validate_json(stored)
            if are_copies(earlier.picture, picture, self._pictures, self._ledger.cache):
                return position, earlier
        return None

    def _is_settled(self, anchor_id: str) -> bool:
        """Whether it has been released or shown to people."""
        return bool(
            self._db.value(
                "SELECT EXISTS (SELECT 1 FROM claims WHERE anchor_id = ?1 AND settled) "
                "OR EXISTS (SELECT 1 FROM slots WHERE anchor_id = ?1 AND pinned)",
                anchor_id,
            )
        )

    def _skip_copy(self, position: int, copy: Anchor, kept: Anchor) -> None:
        detail = f"it is the same picture as {kept.source_image} ({kept.id})"
        self._skip(position, copy.source_image, "duplicate", detail)

    def _skip(self, position: int, name: str, reason: str | None, detail: str) -> None:
        self._db.run("INSERT INTO unusable VALUES (?, ?, ?, ?)", position, name, reason, detail)

    def _apply(self) -> None:
        run = self._db.run
        run("DELETE FROM skipped")
        run("INSERT INTO skipped SELECT * FROM unusable")
        changed = run(
            "INSERT INTO groups (anchor_id, position, name, anchor) SELECT * FROM listed WHERE 1 "
            "ON CONFLICT DO UPDATE SET position = excluded.position, name = excluded.name, "
            "anchor = excluded.anchor, present = 1, "
            "state = iif(present AND anchor = excluded.anchor, state, 'pending') "
            "WHERE NOT present OR position != excluded.position OR anchor != excluded.anchor"
        ).rowcount
        gone = "anchor_id NOT IN (SELECT anchor_id FROM listed)"
        changed += run(f"UPDATE groups SET present = 0 WHERE present AND {gone}").rowcount
        if not changed:
            return
        run(f"DELETE FROM claims WHERE {gone}")
        run(f"UPDATE slots SET live = 0 WHERE live AND {gone}")
        # Every anchor is known before any twin is judged against it.
        run(
            "INSERT INTO claims SELECT anchor_id, 0, anchor_id, json_extract(anchor, '$.picture'), "
            "json_extract(anchor, '$.picture.phash'), 0 FROM groups "
            "WHERE present AND state = 'pending' "
            "ON CONFLICT DO UPDATE SET picture = excluded.picture, phash = excluded.phash"
        )
        run(
            "UPDATE groups SET state = 'pending' WHERE anchor_id IN (SELECT anchor_id FROM lost_to)"
        )
        self._ledger.groups.note_new_content()


def index_pool(
    ledger: Ledger, runner: Runner, context: Context, pool: Corpus, progress: Progress
) -> str:
    """Store the list of the pool's usable images, and return its blob."""
    progress.start("Indexing the pool", pool.size)
    images: dict[str, PoolImage] = {}
    unusable = []
    for entry, probe in Scanner(ledger, runner, context, pool, is_pool=True).scan(pool.entries()):
        progress.advance()
        if probe.sha256 is None:
            unusable.append(f"{entry.name}: {probe.detail}")
        elif probe.sha256 not in images:
            images[probe.sha256] = PoolImage(
                sha256=probe.sha256,
                name=entry.name,
                location=pool.locate(entry),
                captions=tuple(entry.captions),
                credit=entry.credit,
            )
    if not images:
        raise nothing_usable(pool, unusable[0] if unusable else "the pool lists none")
    if unusable:
        progress.say(f"{len(unusable)} of the pool's images cannot be used, such as {unusable[0]}.")
    index = PoolIndex(images=tuple(images[sha256] for sha256 in sorted(images)))
    return toolkit_for(context).pictures.blobs.put(index.model_dump_json().encode())
