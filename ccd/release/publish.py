"""Publishes a release, whole or without the corpus's photos, on the Hugging Face Hub."""

import hashlib
import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile, errors
from huggingface_hub.utils import disable_progress_bars, validate_repo_id  # type: ignore[attr-defined]

from ccd.core.errors import InputError, Unavailable
from ccd.core.hashing import sha256_of_file
from ccd.core.licences import terms
from ccd.core.progress import Progress
from ccd.core.releases import MANIFEST, METADATA, PACKED, DamagedRelease, read_manifest, version_of
from ccd.core.templating import render
from ccd.release.documents import ATTRIBUTION, LICENCE, write_licence
from ccd.release.retract import listed_as_retracted, require_none_retracted, takedowns_of
from ccd.release.without_corpus import IMAGE_NAME, Unpacked, in_subfolder, shows_a_photo

_CARD = "README.md"
# The Hub limits the commits in an hour, and a large one may time out. That one is halved.
_FILES_PER_COMMIT, _FEWEST_FILES = 250, 20
# The Hub refuses a folder with more.
MOST_FILES_IN_A_FOLDER = 10_000
# What an earlier release may have left. Any other file in the repository is the user's.
_OURS = re.compile(
    r"(images|entities|sealed|records)/.*|report(-\d+)?\.(html|js)|manifest\.json|release\.zip"
)


@dataclass(frozen=True)
class Publication:
    tag: str
    files: int
    sent: int
    # The other tags that still serve an image which has been retracted, and all such images.
    tainted: list[str]
    retracted: set[str]


def publish_release(release: Path, loaders: list[dict[str, Any]], to: "Repository") -> Publication:
    """The release has been verified. What a reader downloads passes `ccd verify` too."""
    require_none_retracted(release, "uploaded")
    manifest = json.loads((release / MANIFEST).read_bytes())
    retracted = takedowns_of(release).keys() | listed_as_retracted(manifest.get("withdrawn", {}))
    files = {name: release / name for name in manifest["checksums"]}
    to.require_licences(_images_of(files.values()), is_whole=True)
    with tempfile.TemporaryDirectory() as scratch:
        staged, tag = Path(scratch), manifest["version"]
        card = _card_for_the_hub(files[_CARD].read_text("utf-8"), loaders, to.name, tag)
        (staged / _CARD).write_text(card, encoding="utf-8")
        files = _laid_out(files, staged) | {_CARD: staged / _CARD}
        if LICENCE not in files:
            write_licence(staged, manifest["counts"]["licences"])
            files[LICENCE] = staged / LICENCE
        manifest["checksums"] = {name: sha256_of_file(path) for name, path in files.items()}
        (staged / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
        files[MANIFEST] = staged / MANIFEST
        return to.upload(files, tag, retracted)


def publish_without_corpus(export: Path, to: "Repository") -> Publication:
    """Only the files that the export wrote are sent, so a photo that was put there stays here."""
    with tempfile.TemporaryDirectory() as scratch:
        unpacked = Unpacked(export, records := Path(scratch, "records"))
        manifest = read_manifest(records)
        require_none_retracted(export, "uploaded", records)
        kept = [(row, name) for row, name, _ in unpacked.twins()]
        if any(shows_a_photo(row) and row.id not in unpacked.seals for row, _ in kept):
            raise InputError(
                f"Nothing was uploaded: the edits in {export} are not sealed, and give the "
                "corpus's photos away. Export the release again."
            )
        to.require_licences(((row.licence, row.origin) for row, _ in kept), is_whole=False)
        pages = sorted(path.name for path in export.glob("report-[0-9]*.js"))
        tables = sorted(f"records/{path.name}" for path in export.glob("records/*.jsonl"))
        names = [_CARD, LICENCE, PACKED, "report.html", *pages, *tables, *(n for _, n in kept)]
        if lacking := [name for name in names if not (export / name).is_file()]:
            raise DamagedRelease(f"{export / lacking[0]} is missing. Export the release again.")
        files = {name: export / name for name in names}
        files |= {name: records / name for name in (METADATA, ATTRIBUTION)}
        files = _laid_out(files, Path(scratch, "staged"))
        retracted = takedowns_of(export).keys() | listed_as_retracted(manifest.withdrawn)
        return to.upload(files, manifest.version, retracted)


def _images_of(files: Iterable[Path]) -> Iterable[tuple[str, str]]:
    """The licence and origin of each image that the tables of any recipe name."""
    images = {}
    for table in (file for file in files if file.suffix == ".jsonl"):
        with table.open("rb") as lines:
            for row in (row for row in map(json.loads, lines) if "file_name" in row):
                images[table.parent / row["file_name"]] = (row["licence"], row.get("origin", ""))
    return images.values()


def _laid_out(files: dict[str, Path], staged: Path) -> dict[str, Path]:
    folders = Counter(Path(name).parent for name in files)
    if max(folders.values()) <= MOST_FILES_IN_A_FOLDER:
        return dict(files)
    moved = {}
    for name, path in files.items():
        if path.suffix in (".jsonl", ".csv", ".html", ".js"):
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            _with_images_in_subfolders(path, staged / name)
            path = staged / name
        moved[in_subfolder(name)] = path
    return moved


def _with_images_in_subfolders(source: Path, target: Path) -> None:
    """Copies a table or page. Only the places that name a released image are changed."""
    with (
        source.open(encoding="utf-8", newline="") as lines,
        target.open("w", encoding="utf-8", newline="") as copy,
    ):
        for line in lines:
            if source.suffix == ".jsonl":
                copy.write(json.dumps(json.loads(line, object_hook=_moved)) + "\n")
            else:
                lead = "^" if source.suffix == ".csv" else r'(?:src=|href=|"file":)"'
                place = rf"{lead}(?:entities/)?{IMAGE_NAME}"
                copy.write(re.sub(place, lambda found: in_subfolder(found[0]), line))


def _moved(record: dict[str, Any]) -> dict[str, Any]:
    return record | {k: in_subfolder(record[k]) for k in ("file_name", "image") if k in record}


def _card_for_the_hub(card: str, loaders: list[dict[str, Any]], repository: str, tag: str) -> str:
    """It loads from the repository. An older ccd's card also gets what the Hub and loader need."""
    head, _, body = card.partition("\n---\n")
    head = head.replace("license_link: ATTRIBUTION.csv", "license_link: LICENSE.md")
    parts = {"configs": loaders, "repository": repository, "tag": tag}
    configs, example = render("hub_loading.md", **parts).split("\n---\n")
    body = re.sub(r"(?ms)^```python\n.*?^```\n", lambda _: example, body, count=1)
    return f"{head.partition(chr(10) + 'configs:')[0]}\n{configs}\n---\n{body}"


@dataclass
class Repository:
    """Brings a dataset repository in line with a set of files, and tags it."""

    name: str
    progress: Progress
    public: bool = False
    # The user answers for images that no known licence lets them pass on.
    any_licence: bool = False

    def __post_init__(self) -> None:
        self._hub = HfApi()
        self._repo: dict[str, Any] = {"repo_id": self.name, "repo_type": "dataset"}
        self.url = f"{self._hub.endpoint}/datasets/{self.name}"
        with suppress(ValueError):
            validate_repo_id(self.name)
            if "/" in self.name:
                return
        raise InputError(f"'{self.name}' cannot name a repository. Write it as OWNER/NAME.")

    def require_licences(self, images: Iterable[tuple[str, str]], *, is_whole: bool) -> None:
        barred = Counter(
            f"edits of photos under {licence}" if origin == "edit" else f"photos under {licence}"
            for licence, origin in images
            if not (terms(licence).adapt if origin == "edit" else terms(licence).share)
        )
        if barred and not self.any_licence:
            listed = ", ".join(f"{count} {kind}" for kind, count in barred.most_common())
            listed = listed.replace("under unknown", "whose licence is unknown")
            leave_out = "`ccd export --without-corpus-images` leaves out the corpus's own photos. "
            raise InputError(
                f"Nothing was uploaded: no licence is known to allow passing on {listed}. "
                f"{leave_out * is_whole}If you have the right to publish these, add --any-licence."
            )

    def upload(self, files: Mapping[str, Path], tag: str, retracted: set[str]) -> Publication:
        """Sends what the Hub lacks, so a second call goes on from a first."""
        hub, name = self._hub, self.name
        with self._explaining(), disable_progress_bars():
            hub.create_repo(**self._repo, private=True, exist_ok=True)
            is_private = hub.dataset_info(name, expand=["private"]).private
            tags = {ref.name for ref in hub.list_repo_refs(**self._repo).tags}
            self._require_visibility(tags - {tag}, is_private=bool(is_private))
            sent = 0
            if tag not in tags:
                if later := [t for t in tags if (version_of(t) or ()) > (version_of(tag) or ())]:
                    raise InputError(f"{name} already has {max(later)}, which is later than {tag}.")
                sent = self._send(files, tag)
                hub.create_tag(**self._repo, tag=tag)
            elif any(self._differences(files, tag)):
                raise InputError(
                    f"{name} already has other files under the tag {tag}, and a version is never "
                    "changed. Publish a later release, or to another repository."
                )
            if self.public and is_private:
                hub.update_repo_settings(**self._repo, private=False)
            others = sorted(tags - {tag}) if retracted else []
            tainted = [t for t in others if any(Path(f).stem in retracted for f in self._tree(t))]
            return Publication(tag, len(files), sent, tainted, retracted)

    def purge(self, done: Publication) -> None:
        """Without its tag an image could still be had from its commit, so its bytes go too."""
        hub = self._hub
        with self._explaining():
            stored = hub.list_lfs_files(**self._repo)
            barred = [each for each in stored if Path(each.filename).stem in done.retracted]
            # Rewriting the history would change the commits that the other tags stand for.
            hub.permanently_delete_lfs_files(**self._repo, lfs_files=barred, rewrite_history=False)
            for tag in done.tainted:
                hub.delete_tag(**self._repo, tag=tag)

    def _tree(self, revision: str | None) -> dict[str, RepoFile]:
        tree = self._hub.list_repo_tree(**self._repo, revision=revision, recursive=True)
        return {each.path: each for each in tree if isinstance(each, RepoFile)}

    def _require_visibility(self, others: set[str], *, is_private: bool) -> None:
        if not is_private and not self.public:
            raise InputError(f"{self.name} is public. Add --public to publish there all the same.")
        if is_private and self.public and others:
            raise InputError(
                f"{self.name} is private, and --public would also open its earlier versions "
                f"({', '.join(sorted(others))}). To do that, change it on {self.url}/settings."
            )

    def _differences(
        self, files: Mapping[str, Path], revision: str | None
    ) -> tuple[list[str], list[str]]:
        """The files to send, and those to delete."""
        there = self._tree(revision)
        unsent = [name for name, path in files.items() if not _is_same(there.get(name), path)]
        return unsent, [name for name in there if name not in files and _OURS.fullmatch(name)]

    def _send(self, files: Mapping[str, Path], tag: str) -> int:
        unsent, stale = self._differences(files, None)
        # The Hub checks the card at once. The tables come last, once their images are there.
        steps = sorted(
            [*stale, *unsent],
            key=lambda name: (name != _CARD, name in files, not name.endswith((".jpg", ".bin"))),
        )
        self.progress.start("Uploading", len(steps))
        size, message = _FILES_PER_COMMIT, f"Upload release {tag}"
        while steps:
            batch = [
                CommitOperationAdd(n, files[n]) if n in files else CommitOperationDelete(n)
                for n in steps[:size]
            ]
            try:
                self._hub.create_commit(**self._repo, operations=batch, commit_message=message)
            except errors.HTTPError as error:  # type: ignore[attr-defined]
                status = getattr(getattr(error, "response", None), "status_code", 408)
                if status not in (408, 504) or (size := len(batch) // 2) < _FEWEST_FILES:
                    raise
                continue
            self.progress.advance(len(batch))
            steps = steps[size:]
        # A .gitignore in the repository makes the Hub drop files without an error.
        if lost := self._differences(files, None)[0]:
            raise Unavailable(f"The Hub did not keep {lost[0]}, so {tag} was not tagged.")
        return len(unsent)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        again = "Run this again: it goes on from what was uploaded."
        try:
            yield
        except errors.HfHubHTTPError as error:
            status = error.response.status_code
            reason = (error.server_message or "no reason").rstrip(".")
            said = f"The Hub answered {status}: {reason}."
            if status in (408, 429) or status >= 500:
                raise Unavailable(f"{said} {again}") from None
            if status in (401, 403, 404):
                remedy = "Set HF_TOKEN, or run `hf auth login`, with a token that may write"
                said += f" {remedy} {self.name}."
            raise InputError(said) from None
        # The client reports a file that failed as a RuntimeError. Its text can hold a signed URL.
        except (errors.HTTPError, ConnectionError, RuntimeError) as error:  # type: ignore[attr-defined]
            cause = type(error.__cause__ or error).__name__
            raise Unavailable(f"The upload to {self.url} was cut off ({cause}). {again}") from None
        except ValueError as error:
            raise InputError(f"The Hub refused the upload: {error}") from None


def _is_same(there: RepoFile | None, path: Path) -> bool:
    if there is None or there.size != path.stat().st_size:
        return False
    if there.lfs:
        return there.lfs.sha256 == sha256_of_file(path)
    # Git's name for a file's content.
    blob = b"blob %d\0%b" % (there.size, path.read_bytes())
    return there.blob_id == hashlib.sha1(blob, usedforsecurity=False).hexdigest()
