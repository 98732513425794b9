"""Models as open_clip saves them: a folder, or a bare file of weights."""

import pickle
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ccd.core.errors import InputError, Unavailable
from ccd.core.hashing import digest, sha256_of_file
from ccd.evaluation.models.checkpoint import OPEN_CLIP, Checkpoint, LocalEmbedder
from ccd.evaluation.models.embedder import Batch

_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")


class OpenClipModel(LocalEmbedder):
    def __init__(self, label: str, identity: str, name: str, **options: Any) -> None:
        self.label, self.identity = label, digest("open_clip", identity)
        self._name, self._options = name, options

    @classmethod
    def of_folder(cls, checkpoint: Checkpoint) -> "OpenClipModel":
        # open_clip would make up random weights, and go on.
        if not (weights := next(filter(None, map(checkpoint.file, _WEIGHTS)), None)):
            raise InputError(f"{checkpoint.source.label} has {OPEN_CLIP}, but no {_WEIGHTS[0]}.")
        name = f"local-dir:{weights.parent}"
        if not checkpoint.is_folder:
            name = f"hf-hub:{checkpoint.source.location}"
        return cls(checkpoint.source.label, checkpoint.identity, name)

    @classmethod
    def of_file(cls, architecture: str, file: Path) -> "OpenClipModel":
        import open_clip

        if architecture not in open_clip.list_models():
            raise InputError(
                f"{file} is a bare checkpoint file, which does not say what model it is for. If "
                "open_clip wrote it, name one of its architectures, as in --model "
                f"ViT-B-32={file.name}. Else load it into its model, and save_pretrained a folder."
            )
        # The file does not say how images are scaled, and tuning seldom changes that.
        tags = open_clip.list_pretrained_tags_by_model(architecture)
        published = open_clip.get_pretrained_cfg(architecture, tags[0]) if tags else {}
        keys = ("mean", "std", "interpolation", "resize_mode")
        scaling = {f"image_{key}": published.get(key) for key in keys}
        identity = digest(architecture, sha256_of_file(file))
        return cls(file.stem, identity, architecture, pretrained=str(file), **scaling)

    @cached_property
    def _loaded(self) -> tuple[Any, Any, Any]:
        import open_clip

        try:
            model, _, transform = open_clip.create_model_and_transforms(
                self._name, device=self._device(), weights_only=True, **self._options
            )
            tokenizer = open_clip.get_tokenizer(self._name)
        except pickle.UnpicklingError as error:
            raise InputError(
                f"{self.label} holds more than tensors, and ccd runs no pickled code. Save its "
                "state_dict alone."
            ) from error
        except (RuntimeError, ValueError, AttributeError, EOFError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"open_clip cannot load {self.label}: {cause}") from error
        except OSError as error:
            raise Unavailable(f"Cannot fetch a part of {self.label}: {error}") from error
        return model.eval().requires_grad_(False), transform, tokenizer

    def images(self, images: Sequence[Image.Image], instruction: str | None) -> Batch:
        import torch

        model, transform, _ = self._loaded
        batch = torch.stack([transform(image) for image in images])
        return np.asarray(model.encode_image(batch.to(self._device())).cpu())

    def texts(self, texts: Sequence[str], instruction: str | None) -> tuple[Batch, list[bool]]:
        model, _, tokenizer = self._loaded
        tokens, longer = tokenizer(list(texts)), tokenizer([f"{text} and more" for text in texts])
        vectors = model.encode_text(tokens.to(self._device())).cpu()
        return np.asarray(vectors), (tokens == longer).all(dim=1).tolist()
