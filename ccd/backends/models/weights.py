"""A model's files: how large they are, and getting them onto this disk without loading them."""

import glob
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ccd.core.errors import Unavailable

_TENSORS = (".safetensors", ".bin")
_NEVER_LOADED = (".onnx", ".onnx_data", ".h5", ".msgpack", ".ot", ".gguf", ".pt", ".pth")


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB"


@dataclass(frozen=True)
class Weights:
    """A folder, or a Hugging Face repository."""

    location: str
    revision: str | None = None
    # The one file that is wanted from the repository.
    only: str | None = None
    # Offline, vLLM refuses a repository of which any file is missing.
    whole: bool = False

    def parts(self) -> list[int]:
        """The bytes of tensors in each component, such as a pipeline's text encoder."""
        sizes: Counter[Path] = Counter()
        for name, size in self._tensors().items():
            sizes[Path(name).parent] += size
        return list(sizes.values())

    def text_of(self, name: str) -> str | None:
        """One small file, which is fetched alone. None if the model has no such file."""
        from huggingface_hub import errors, hf_hub_download

        if (folder := self._folder()) and (folder / name).is_file():
            return (folder / name).read_text(encoding="utf-8")
        with self._explained(), suppress(errors.RemoteEntryNotFoundError):
            if not Path(self.location).is_dir():
                path = hf_hub_download(self.location, name, revision=self.revision)
                return Path(path).read_text(encoding="utf-8")
        return None

    def missing_bytes(self) -> int:
        here = self._on_disk()
        return sum(size for name, size in self._tensors().items() if name not in here)

    def fetch(self) -> None:
        from huggingface_hub import snapshot_download

        if Path(self.location).is_dir():
            return
        wanted = self._wanted(self._remembered() or self._on_hub())
        if wanted.keys() - self._on_disk().keys():
            names = list(map(glob.escape, wanted))
            with self._explained():
                snapshot_download(self.location, revision=self.revision, allow_patterns=names)

    def _tensors(self) -> dict[str, int]:
        """The Hub is asked only about a model that has never been downloaded."""
        here = self._on_disk()
        # A library that loads a model leaves its files, but not always a list of them.
        is_here = any(name.endswith(self.only or _TENSORS) for name in here)
        if Path(self.location).is_dir():
            listed = here
        else:
            listed = self._remembered() or (here if is_here else self._on_hub())
        return {
            name: size for name, size in self._wanted(listed).items() if name.endswith(_TENSORS)
        }

    def _wanted(self, listed: dict[str, int]) -> dict[str, int]:
        if self.only:
            if self.only not in listed:
                raise Unavailable(f"{self.location} has no file {self.only}. Check its name.")
            return {self.only: listed[self.only]}
        if "model_index.json" in listed:
            # Some pipelines have their weights once more at the top, in one file.
            listed = {n: size for n, size in listed.items() if "/" in n or not n.endswith(_TENSORS)}
        has_safe = any(name.endswith(".safetensors") for name in listed)
        unused = (*_NEVER_LOADED, ".bin") if has_safe else _NEVER_LOADED
        return {n: size for n, size in listed.items() if self.whole or not n.endswith(unused)}

    def _on_disk(self) -> dict[str, int]:
        if not (folder := self._folder()):
            return {}
        files = (path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}

    def _folder(self) -> Path | None:
        from huggingface_hub import errors, snapshot_download

        if Path(self.location).is_dir():
            return Path(self.location)
        try:
            return Path(
                snapshot_download(self.location, revision=self.revision, local_files_only=True)
            )
        except errors.IncompleteSnapshotError as error:
            return Path(error.snapshot_path)
        except (OSError, ValueError):
            return None

    def _remembered(self) -> dict[str, int]:
        from huggingface_hub import errors, get_cached_repo_tree

        with suppress(errors.CachedRepoTreeNotFoundError, errors.HFValidationError):
            tree = get_cached_repo_tree(self.location, revision=self.revision)
            return {file.path: file.size for file in tree}
        return {}

    def _on_hub(self) -> dict[str, int]:
        from huggingface_hub import HfApi, RepoFile

        with self._explained():
            tree = HfApi().list_repo_tree(self.location, revision=self.revision, recursive=True)
            return {entry.path: entry.size for entry in tree if isinstance(entry, RepoFile)}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

        try:
            yield
        except (OSError, ValueError, httpx.HTTPError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise Unavailable(
                f"Cannot get the model {self.location}: {cause}. Check its name, and run "
                "`ccd fetch` on a machine that reaches huggingface.co and shares this one's cache."
            ) from error
