"""Finds the kind of embedder that a `--model` value calls for."""

from ccd.pipeline.evaluation.models.checkpoint import MODULES, Checkpoint
from ccd.pipeline.evaluation.models.dual_encoder import DualEncoder
from ccd.pipeline.evaluation.models.embedder import Embedder
from ccd.pipeline.evaluation.models.sentence_model import SentenceModel


def open_embedder(spec: str, *, trust_remote_code: bool = False) -> Embedder:
    if spec.lower().startswith(("http://", "https://")):
        from ccd.pipeline.evaluation.models.server import ServedModel

        return ServedModel(spec)
    checkpoint = Checkpoint(spec, trust_remote_code=trust_remote_code)
    checkpoint.require_trust()
    return SentenceModel(checkpoint) if checkpoint.file(MODULES) else DualEncoder(checkpoint)
