"""The table that `ccd plans` writes and `ccd add` takes in: strategies, and twins made for them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ccd.core.errors import InputError, Rejection
from ccd.core.licences import read_licence
from ccd.core.progress import Progress
from ccd.core.records import UNKNOWN_LICENCE, Addition, Anchor, Captions, Credit, Strategy
from ccd.core.settings import CorpusSettings
from ccd.core.text_files import as_typed, write_csv
from ccd.core.wording import wordings
from ccd.corpus.cells import caption_of, captions_in, text_of, without_secrets
from ccd.corpus.columns import DETAILS, caption_family
from ccd.corpus.entries import MAX_CAPTION_CHARACTERS, Location
from ccd.corpus.image_folder import ImageFolder, folded
from ccd.corpus.listing import Reading
from ccd.corpus.plain_table import read_plain_table
from ccd.engine.build import BuildOptions
from ccd.engine.jobs import Runner
from ccd.engine.settings_file import source_of
from ccd.images.codec import decode
from ccd.pipeline.backends import TwinBackends, TwinContext
from ccd.pipeline.build import TwinBuild
from ccd.pipeline.planned import plans_to_fulfil
from ccd.release.cut import write_lines
from ccd.store.ledger import Ledger
from ccd.store.workspace import Workspace

IMAGE_COLUMNS = ("image", "file_name", "filename", "image_path", "file", "path")
_STATED = ("aspect", "instruction", "subject", "before", "after")
COLUMNS = ("anchor", "source_image", *_STATED, "image", "made_by", "twin")
_LONGEST_TEXT = 2000
Plan = tuple[str, ...]


@dataclass
class Added:
    # Of "twins", "strategies", "updated" and "known".
    counts: Counter[str] = field(default_factory=Counter)
    bad_rows: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class _BadRow(Exception):
    pass


def plans_of(workspace: Workspace) -> Iterator[Plan]:
    """Those of anchors that may be edited, in corpus order. `twin` is set once one is made."""
    settings = TwinContext.of(workspace).settings
    with workspace.reading() as ledger, ledger.db.transaction():
        for group in ledger.groups.in_corpus_order():
            anchor = group.anchor
            if not settings.may_edit(anchor.credit.licence):
                continue
            members = (m.description for m in group.finished.members) if group.finished else ()
            made = {twin.strategy.instruction: twin.id for twin in members if twin.strategy}
            for strategy in plans_to_fulfil(ledger, anchor.id):
                stated = (getattr(strategy, name) for name in _STATED)
                twin = made.get(strategy.instruction, "")
                yield anchor.id, anchor.source_image, *stated, "", "", twin


def write_plans(path: Path, plans: Iterable[Plan]) -> None:
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".jsonl"):
        raise InputError(f"--out takes a .csv or .jsonl file, not {path}.")
    if _is_filled_in(path):
        raise InputError(f"{path} already lists images of yours. Name another file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if suffix == ".csv":
        write_csv(path, COLUMNS, plans)
    else:
        write_lines(path, (dict(zip(COLUMNS, plan, strict=True)) for plan in plans))


def _is_filled_in(path: Path) -> bool:
    with suppress(InputError):
        reading = Reading(CorpusSettings(path=str(path)))
        rows = read_plain_table(path, ["anchor"], reading, reading.warn) if path.is_file() else ()
        return any(row.get("image") for _, row in rows)
    return False


def add_table(
    workspace: Workspace,
    table: Path,
    images: Path | None,
    progress: Progress,
    encoding: str | None = None,
) -> Added:
    added = Added()
    if images and not images.is_dir():
        raise InputError(f"--images names {images}, which is not a folder.")
    if not table.is_file():
        raise InputError(f"There is no table at {table}.")
    reading = Reading(source_of(str(table), encoding=encoding), added.warnings)
    listed = read_plain_table(table, ["anchor"], reading, added.bad_rows.append)
    if not (rows := [(place, row) for place, row in listed if any(map(text_of, row.values()))]):
        raise InputError(f"{table} has no rows.")
    for column in ("anchor", "aspect", "instruction"):
        if not any(column in row for _, row in rows):
            raise InputError(f"{table} needs a column named {column}, with a value in each row.")
    with workspace.writing_in_turn() as ledger:
        build = TwinBuild(workspace, ledger, BuildOptions(), progress)
        # The table may name photos that no build has seen yet.
        with ThreadPoolExecutor() as threads:
            build.read_corpus(Runner(threads))
        backends = build.context.steps
        adder = _Adder(ledger, backends, ImageFolder(images or table.parent), added)
        progress.start("Adding", len(rows))
        for place, row in progress.counted(rows):
            try:
                adder.add(place, row)
            except _BadRow as fault:
                added.bad_rows.append(f"{place}: {fault}.")
        ledger.db.flush()
    return added


class _Adder:
    def __init__(
        self, ledger: Ledger, backends: TwinBackends, folder: ImageFolder, added: Added
    ) -> None:
        self._ledger = ledger
        self._backends = backends
        self._folder = folder
        self._added = added
        self._names = ledger.groups.ids_by_name()
        # A corpus may put a folder before a name, and a spreadsheet may drop its extension.
        self._stems: dict[str, list[str]] = {}
        for name, ids in self._names.items():
            self._stems.setdefault(_stem(name), []).extend(ids)

    def add(self, place: str, row: dict[str, object]) -> None:
        anchor, name = self._anchor(_text(row, "anchor")), _text(row, *IMAGE_COLUMNS)
        planned = plans_to_fulfil(self._ledger, anchor.id)
        strategy = self._strategy(row, planned)
        if not name and any(_is_same(strategy, plan) for plan in planned):
            self._added.counts["known"] += 1
            return
        if not self._backends.settings.may_edit(licence := anchor.credit.licence):
            raise _BadRow(f"its anchor's licence, {licence}, allows no edits")
        if name and not _text(row, "made_by"):
            raise _BadRow("it has no `made_by`, which credits the tool or person that made it")
        if not name and not self._backends.abilities(licence).free_edits:
            raise _BadRow("it has no image, and this workspace's editor follows no instruction")
        addition = Addition(
            strategy=strategy,
            made_by=_text(row, "made_by") or "builder",
            name=Path(name.replace("\\", "/")).name or None,
            captions=_captions(row, anchor),
            credit=_credit(row),
            originals=anchor.captions,
            blob=self._stored(name) if name else None,
        )
        if (stated := addition.credit.licence) not in (UNKNOWN_LICENCE, licence):
            self._added.warnings.append(
                f"{place}: an edit takes its anchor's {licence}, not {stated}."
            )
        by_rule = self._backends.settings.backends.captioner == "rules"
        if by_rule and not (strategy.has_states or addition.captions):
            self._added.warnings.append(
                f"{place}: without a vision-language model it needs `captions`, or `before` and "
                "`after`. Fill them in and add the table again."
            )
        with self._ledger.db.transaction():
            if (outcome := self._ledger.additions.put(anchor.id, addition)) != "known":
                self._ledger.groups.reopen(anchor.id)
        kind = "twins" if name else "strategies"
        self._added.counts[kind if outcome == "new" else outcome] += 1

    def _anchor(self, text: str) -> Anchor:
        if not text:
            raise _BadRow("it names no anchor")
        ids = [text.lower()] if self._ledger.groups.get(text.lower()) else self._names.get(text)
        if not ids and (skipped := self._ledger.skipped.why(text)):
            raise _BadRow(f"its anchor {text} was not taken in: {skipped[1]}")
        ids = ids or self._stems.get(_stem(text), [])
        if len(ids) > 1:
            raise _BadRow(f"several anchors are named {text}; give one of {', '.join(ids[:5])}")
        if not (group := ids and self._ledger.groups.get(ids[0])):
            limit = self._ledger.db.get_meta("limit")
            raise _BadRow(
                f"the workspace has no anchor {text}" + f" within --limit {limit}" * bool(limit)
            )
        return group.anchor

    def _strategy(self, row: dict[str, object], planned: list[Strategy]) -> Strategy:
        taxonomy, named = self._backends.taxonomy, _text(row, "aspect")
        if not (aspect := taxonomy.id_of(named)):
            raise _BadRow(f"its aspect '{named}' is not one of {', '.join(taxonomy.ids)}")
        if not (instruction := _text(row, "instruction")):
            raise _BadRow("it has no `instruction`, which says what was changed")
        stated = {name: _text(row, name) for name in ("subject", "before", "after")}
        if plan := next((p for p in planned if p.instruction.split() == instruction.split()), None):
            stated = {name: text or getattr(plan, name) for name, text in stated.items()}
            instruction = plan.instruction
        stated["subject"] = stated["subject"] or stated["before"]
        return Strategy(aspect=aspect, method="edit", instruction=instruction, query="", **stated)

    def _stored(self, name: str) -> str:
        try:
            data = Location(path=self._folder.find(name)).read()
            decode(data)
        except Rejection as error:
            remedy = "; name its folder with --images" * (error.reason == "outside_root")
            problem = f"its image {name} is {error.reason}: {error.detail}{remedy}"
            raise _BadRow(problem) from None
        return self._backends.pictures.blobs.put(data)


def _is_same(strategy: Strategy, plan: Strategy) -> bool:
    compared = {"aspect", "instruction", "before", "after"}
    return strategy.model_dump(include=compared) == plan.model_dump(include=compared)


def _stem(name: str) -> str:
    return folded(Path(name.replace("\\", "/")).stem)


def _text(row: dict[str, object], *columns: str) -> str:
    texts = (as_typed(caption_of(text_of(row.get(column)))) for column in columns)
    text = next(filter(None, texts), "")
    if len(text) > _LONGEST_TEXT:
        raise _BadRow(f"its `{columns[0]}` has over {_LONGEST_TEXT:,} characters")
    return text


def _credit(row: dict[str, object]) -> Credit:
    return Credit(
        licence=read_licence(_text(row, *DETAILS["licence"])),
        creator=_text(row, *DETAILS["creator"], "credit") or None,
        title=_text(row, "title") or None,
        source_url=without_secrets(link) if (link := _text(row, "source_url")) else None,
    )


def _captions(row: dict[str, object], anchor: Anchor) -> Captions:
    try:
        cells = (cell for name, cell in row.items() if caption_family(name) == "caption")
        texts = [text for cell in cells for text in captions_in(cell)]
    except ValueError:
        raise _BadRow("its captions are not text") from None
    # In a spreadsheet, people put each on a line of one cell.
    lines = texts[0].splitlines() if len(texts) == 1 < len(anchor.captions) else texts
    captions = tuple(" ".join(line.split()) for line in lines if line.strip())
    if captions and anchor.captions and len(captions) != len(anchor.captions):
        raise _BadRow(
            f"it has {len(captions)} caption(s), and its anchor {len(anchor.captions)}. Give one "
            "for each, in order, or none"
        )
    if wordings(captions) & wordings(anchor.captions):
        raise _BadRow("one of its captions is its anchor's own, and so cannot tell them apart")
    if any(len(caption) > MAX_CAPTION_CHARACTERS for caption in captions):
        raise _BadRow(f"a caption has over {MAX_CAPTION_CHARACTERS:,} characters")
    return captions
