"""CLIP, SigLIP, BLIP, ALIGN, AltCLIP and their kin, through transformers or open_clip."""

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
from ccd.evaluation.models.families import FAMILIES

_BLIP_RETRIEVAL = "BlipForImageTextRetrieval"
_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")


def _pooled(output: Any) -> Batch:
    return np.asarray(getattr(output, "pooler_output", output).float().cpu())


class DualEncoder(LocalEmbedder):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = checkpoint.base.config
        self._is_siglip = str(config.get("model_type")).startswith("siglip")
        self._is_blip = _BLIP_RETRIEVAL in (config.get("architectures") or ())
        if "text_config" not in config or not checkpoint.base.is_dual_encoder:
            raise self._unsupported()
        self._home = checkpoint if checkpoint.brings_code else checkpoint.processor_home

    def _unsupported(self) -> InputError:
        return InputError(
            f"{self.label} is neither a dual encoder nor a sentence-transformers model. If it is "
            f"a multimodal LLM, name its family, as in gme=MODEL; they are {', '.join(FAMILIES)}. "
            "Or wrap it as your own embedder, or give --embeddings."
        )

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import transformers

        # AutoModel would give BLIP's retrieval checkpoints a class that their weights do not fit.
        model_class = getattr(transformers, _BLIP_RETRIEVAL if self._is_blip else "AutoModel")
        model = self._load(model_class, "logit_", {}, dtype="float32")
        if not self._is_blip and not hasattr(model, "get_text_features"):
            raise self._unsupported()
        return model, self._home.load(transformers.AutoProcessor)

    def images(self, images: Sequence[Image.Image], instruction: str | None) -> Batch:
        model, processor = self._loaded
        inputs = processor.image_processor(list(images), return_tensors="pt").to(model.device)
        if self._is_blip:
            return _pooled(model.vision_proj(model.vision_model(**inputs).last_hidden_state[:, 0]))
        return _pooled(model.get_image_features(**inputs))

    def texts(self, texts: Sequence[str], instruction: str | None) -> tuple[Batch, list[bool]]:
        model, processor = self._loaded
        tokenizer = processor.tokenizer
        limit = _length_limit(tokenizer, model.config.text_config)
        # SigLIP was trained on lower-case text padded to its limit, and fails on other input.
        texts = [text.lower() if self._is_siglip else text for text in texts]
        cut = [len(tokens) > limit for tokens in tokenizer(texts, verbose=False)["input_ids"]]
        inputs = tokenizer(
            texts,
            padding="max_length" if self._is_siglip else "longest",
            max_length=limit,
            truncation=True,
            return_token_type_ids=False,
            return_tensors="pt",
        ).to(model.device)
        if self._is_blip:
            states = model.text_encoder(**inputs).last_hidden_state
            return _pooled(model.text_proj(states[:, 0])), cut
        return _pooled(model.get_text_features(**inputs)), cut


def _length_limit(tokenizer: Any, config: Any) -> int:
    positions = getattr(config, "max_position_embeddings", tokenizer.model_max_length)
    # AltCLIP's RoBERTa counts positions from just past its padding token.
    skipped = config.pad_token_id + 1 if config.model_type == "altclip_text_model" else 0
    return int(min(tokenizer.model_max_length, positions - skipped))


class ImageEncoder(LocalEmbedder):
    """A model with no text side, such as DINOv2."""

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoImageProcessor, AutoModel

        model = self._load(AutoModel, "logit_", {}, dtype="float32")
        return model, self._checkpoint.load(AutoImageProcessor)

    def images(self, images: Sequence[Image.Image], instruction: str | None) -> Batch:
        model, processor = self._loaded
        return _pooled(model(**processor(list(images), return_tensors="pt").to(model.device)))


class OpenClipModel(LocalEmbedder):
    """As open_clip saves it: a folder, or a bare file of weights."""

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
