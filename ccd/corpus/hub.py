"""Hugging Face's datasets: by their id, in its cache, or as `save_to_disk` wrote them."""

import os
import re
from pathlib import Path

from ccd.core.environment import turn_off_telemetry
from ccd.core.errors import InputError
from ccd.core.files import inside
from ccd.corpus.cells import split_in_name

_ID = r"(?P<id>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w.-]+))?"
_ADDRESS = re.compile(rf"(?:hf://|https://huggingface\.co/)datasets/{_ID}(?P<part>/.*)?")


def hub_address(text: str, base: Path) -> re.Match[str] | None:
    """`owner/name` alone is one, unless it has the look of a mistyped path."""
    is_bare = re.fullmatch(_ID, text) and not re.search(r"\.[a-z]{2,7}$", text)
    if is_bare and not os.path.lexists(base / text.partition("/")[0]):
        text = f"hf://datasets/{text}"
    return _ADDRESS.fullmatch(text)


def snapshot_of(address: re.Match[str]) -> Path:
    """Fetches what Hugging Face's cache lacks. Offline, the cache alone will do."""
    turn_off_telemetry()
    from huggingface_hub import snapshot_download

    name, revision, part = address["id"], address["revision"], (address["part"] or "").strip("/")
    # A captions file may name images anywhere.
    only = f"{part}/*" if part and not Path(part).suffix else None
    try:
        found = snapshot_download(name, repo_type="dataset", revision=revision, allow_patterns=only)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The corpus {name} does not exist here, and cannot be fetched from Hugging Face "
            f"({str(error).splitlines()[0]}). A private or gated dataset needs HF_TOKEN."
        ) from error
    return Path(found, part)


def contained(root: Path, name: str) -> Path | None:
    """As `inside`, but a file of a snapshot may be a link to the blobs of its own cache."""
    if path := inside(root, name):
        return path
    if "\0" in name or not (folder := inside(root, os.path.dirname(name))):
        return None
    link = folder / os.path.basename(name)
    for snapshots in folder.parents:
        if snapshots.match("datasets--*/snapshots"):
            own, shared = (above / "blobs" for above in snapshots.parents[:2])
            is_shared = (shared / ".huggingface-shared-blobs").exists()
            stores = set(Path(os.path.realpath(link)).parents)
            return link if own in stores or (is_shared and shared in stores) else None
    return None


def is_saved(folder: Path) -> bool:
    has_state = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return has_state or (folder / "dataset_dict.json").is_file()


def declares_files(folder: Path) -> bool:
    card = folder / "README.md"
    return card.is_file() and b"\nconfigs:" in card.read_bytes()


def declared_shards(folder: Path) -> dict[Path, str | None]:
    """The files that `datasets` would load from a folder, each with its split."""
    turn_off_telemetry()
    import datasets

    try:
        if not is_saved(folder):
            files = datasets.load_dataset_builder(str(folder)).config.data_files
            return {Path(file): str(split) for split in files for file in files[split]}
        saved = datasets.load_from_disk(str(folder), keep_in_memory=False)
    except (OSError, ValueError, LookupError, TypeError) as error:
        said = str(error).partition("Example of usage")[0].strip()
        remedy = "Fetch it again" if is_saved(folder) else "Name the folder of one configuration"
        raise InputError(f"`datasets` cannot load {folder}: {said}. {remedy}.") from error
    parts = saved if isinstance(saved, dict) else {split_in_name(str(saved.split)): saved}
    return {Path(f["filename"]): split for split, part in parts.items() for f in part.cache_files}
