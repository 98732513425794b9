"""A model's files, in a folder or on the Hugging Face hub, and the embedders that run them."""

import json
import logging
import warnings
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ccd.backends.devices import require_driver_for_torch
from ccd.backends.models.loading import ModelSource
from ccd.core.backend_settings import ModelSettings
from ccd.core.errors import InputError, Unavailable
from ccd.core.hashing import digest, sha256_of_file
from ccd.core.text_files import read_text
from ccd.evaluation.models.embedder import Embedder

MODULES = "modules.json"
ADAPTER = "adapter_config.json"
OPEN_CLIP = "open_clip_config.json"
_CONFIG = "config.json"
_MAIN_FILES = (_CONFIG, MODULES, ADAPTER, OPEN_CLIP)
_PROCESSORS = ("preprocessor_config.json", "processor_config.json")
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model", "*.tiktoken")


class Checkpoint:
    def __init__(self, spec: str, *, trust_remote_code: bool = False) -> None:
        # A model that builds use is on disk already, at its pinned revision.
        pinned = {name.partition("@")[0]: name for name in ModelSettings().model_dump().values()}
        self.source = ModelSource(pinned.get(spec, spec))
        self.trust_remote_code = trust_remote_code
        self.is_folder = Path(self.source.location).is_dir()
        if not (found := next(filter(None, map(self.file, _MAIN_FILES)), None)):
            raise InputError(
                f"{self.source.location} is not a model: it has no {_CONFIG}. Give a Hugging Face "
                "name, a model's folder, ARCHITECTURE=FILE for open_clip, or a vLLM server's URL."
            )
        self._main_file = found

    @cached_property
    def base(self) -> "Checkpoint":
        """What an adapter was trained on, or else itself."""
        if not (adapter := self.read_json(ADAPTER)):
            return self
        name = str(adapter.get("base_model_name_or_path"))
        beside = Path(self.source.location).resolve().parent / name
        try:
            spec = str(beside) if self.is_folder and beside.is_dir() else name
            return Checkpoint(spec, trust_remote_code=self.trust_remote_code)
        except (InputError, Unavailable) as error:
            raise type(error)(
                f"{self.source.label} is an adapter, and needs the base model that its {ADAPTER} "
                f"names. {error}"
            ) from error

    @cached_property
    def processor_home(self) -> "Checkpoint":
        """transformers makes up an empty tokenizer where it finds none, and goes on."""
        for each in dict.fromkeys((self, self.base)):
            folder = Path(each.source.location)
            lacks = "image processor" * (not any(map(each.file, _PROCESSORS)))
            if each.is_folder and not any(any(folder.glob(name)) for name in _VOCABULARIES):
                lacks = "tokenizer"
            if not lacks:
                return each
        raise InputError(
            f"{each.source.label} has no {lacks}. Save that of the model which it was tuned from "
            "there: AutoProcessor.from_pretrained(BASE).save_pretrained(FOLDER)."
        )

    @cached_property
    def identity(self) -> str:
        if not self.is_folder:
            # The hub's cache names a folder after its commit, which a branch name would not pin.
            return f"{self.source.label}@{self._main_file.parent.name}"
        # Every byte counts: two fine-tuned checkpoints can differ in a few layers only.
        root = self._main_file.parent
        files = sorted(path.relative_to(root) for path in root.rglob("*") if path.is_file())
        shown = (file for file in files if not any(part.startswith(".") for part in file.parts))
        return digest([(file.as_posix(), sha256_of_file(root / file)) for file in shown])

    def read_json(self, name: str) -> Any:
        path = self.file(name)
        try:
            return json.loads(read_text(path)) if path else None
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON: {error}.") from error

    def file(self, name: str) -> Path | None:
        if self.is_folder:
            path = Path(self.source.location) / name
            return path if path.is_file() else None
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        repository, revision = self.source.location, self.source.revision
        try:
            if known := try_to_load_from_cache(repository, name, revision=revision):
                return Path(known) if isinstance(known, str) else None
            return Path(hf_hub_download(repository, name, revision=revision))
        except errors.RemoteEntryNotFoundError:
            return None
        except (errors.HFValidationError, errors.HfHubHTTPError) as error:
            raise InputError(
                f"'{repository}' is neither a folder nor a model that huggingface.co gives out. "
                "Check the name; a gated model needs HF_TOKEN."
            ) from error
        except errors.LocalEntryNotFoundError as error:
            # Offline, the files on disk are all that a downloaded model has.
            others = (try_to_load_from_cache(repository, n, revision=revision) for n in _MAIN_FILES)
            if any(isinstance(path, str) for path in others):
                return None
            raise Unavailable(
                f"Cannot fetch the model {repository}. Check its name and that huggingface.co "
                "can be reached, or give a folder that holds it."
            ) from error

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.read_json(_CONFIG) or {}

    @cached_property
    def module_types(self) -> list[str]:
        return [module["type"] for module in self.read_json(MODULES) or []]

    @property
    def brings_code(self) -> bool:
        is_known = all(kind.startswith("sentence_transformers.") for kind in self.module_types)
        return "auto_map" in self.config or not is_known

    @cached_property
    def is_dual_encoder(self) -> bool:
        """From its configuration alone, so that no weight is fetched to find out."""
        import transformers
        from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

        if any(kind.endswith((".CLIPModel", ".Router")) for kind in self.module_types):
            return True
        if known := MODEL_MAPPING_NAMES.get(self.config.get("model_type")):
            name = known if isinstance(known, str) else known[0]
            return hasattr(getattr(transformers, name, None), "get_text_features")
        generates = ("ForCausalLM", "ForConditionalGeneration")
        is_generative = any(
            name.endswith(generates) for name in self.config.get("architectures") or ()
        )
        return self.brings_code and "text_config" in self.config and not is_generative

    def require_trust(self) -> None:
        """Loading such a model with the library's own class would give other vectors, silently."""
        if self.brings_code and not self.trust_remote_code:
            raise InputError(
                f"{self.source.label} brings its own Python code. Read it, and add "
                "--trust-remote-code to let it run."
            )

    def load(self, loader: Any, **options: Any) -> Any:
        try:
            options.setdefault("trust_remote_code", self.trust_remote_code)
            return self.source.load(loader, **options)
        except ImportError as error:
            raise InputError(f"{self.source.label} needs another package: {error}") from error


class LocalEmbedder(Embedder):
    """Runs on the GPU if there is one."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self.label = checkpoint.source.label
        self.identity = digest(type(self).__name__, checkpoint.identity)
        if checkpoint.base is not checkpoint:
            self.identity = digest(self.identity, checkpoint.base.identity)

    def _load(self, loader: Any, unused: str, renamed: dict[str, str], **options: Any) -> Any:
        """With its adapter merged in. Only weights whose name has `unused` may be missing."""
        own, base = self._checkpoint, self._checkpoint.base
        model, report = base.load(loader, output_loading_info=True, **options)
        # transformers fills missing weights at random, and the scores would look merely poor.
        if missing := sorted(key for key in report["missing_keys"] if unused not in key):
            raise InputError(
                f"{self.label} lacks {len(missing)} of the weights that retrieval needs, such as "
                f"{missing[0]}. Choose a checkpoint that was trained for retrieval."
            )
        if base is not own:
            from peft import PeftModel

            adapt = partial(PeftModel.from_pretrained, model, key_mapping=renamed)
            with warnings.catch_warnings():
                # peft would go on, and score the base model.
                warnings.filterwarnings("error", ".*missing adapter keys")
                try:
                    model = own.source.load(SimpleNamespace(from_pretrained=adapt))
                except (UserWarning, RuntimeError) as error:
                    raise InputError(f"{self.label} does not fit {base.source.label}.") from error
            model = model.merge_and_unload()
        return model.eval().requires_grad_(False).to(self._device())

    @staticmethod
    def _device() -> Any:
        import torch

        if device := torch.accelerator.current_accelerator(check_available=True):
            return device
        try:
            require_driver_for_torch()
        except Unavailable as fault:
            logging.getLogger(__name__).warning("Warning: this runs on the CPU. %s", fault)
        return torch.device("cpu")

    @staticmethod
    def _precision(device: Any) -> str:
        """For large models: a GPU keeps their own, which is slow on a CPU."""
        return "float32" if device.type == "cpu" else "auto"
