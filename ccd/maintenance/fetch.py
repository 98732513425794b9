"""What a workspace needs of the machine that builds it: weights, and servers' environments."""

import shutil
from dataclasses import replace
from pathlib import Path

from ccd.backends.edit.local import LocalEditor
from ccd.backends.models.loading import ModelSource
from ccd.backends.models.weights import Weights, gigabytes
from ccd.core.errors import Unavailable
from ccd.core.progress import Progress
from ccd.engine.steps import Steps
from ccd.servers import label_studio, vllm
from ccd.servers.processes import installed


def awaits_vllm(steps: Steps) -> bool:
    """Whether the model is to be served on this machine, and no server is there yet."""
    vlm = steps.settings.vlm
    return bool(steps.chat) and vllm.is_for_here(vlm) and not vllm.is_listening(vlm)


def weights_of(steps: Steps, *, with_vllm: bool) -> list[Weights]:
    settings, root = steps.settings, steps.deps.root
    weights = [getattr(steps.deps.models, role).source.weights for role in small_roles(steps)]
    if with_vllm or (steps.chat and settings.vlm.engine == "transformers"):
        weights.append(replace(ModelSource(settings.vlm.model, root).weights, whole=with_vllm))
    if isinstance(editor := steps.backends.get("editor"), LocalEditor):
        weights += editor.weights()
    return weights


def require_disk(weights: list[Weights]) -> str | None:
    """What is still to be downloaded, if anything is and it fits."""
    from huggingface_hub import constants

    if not (missing := sum(each.missing_bytes() for each in weights)):
        return None
    cache = Path(constants.HF_HUB_CACHE).absolute()
    free = shutil.disk_usage(next(p for p in (cache, *cache.parents) if p.exists())).free
    said = f"{gigabytes(missing)} of weights are yet to come; {cache} has {gigabytes(free)} free"
    if missing > free:
        raise Unavailable(f"{said}. Make room, or set HF_HOME to a folder on a larger disk.")
    return said


def fetch(steps: Steps, progress: Progress, *, with_vllm: bool | None = None) -> None:
    """Needs no GPU, and loads no model."""
    with_vllm = awaits_vllm(steps) if with_vllm is None else with_vllm
    if steps.chat and steps.settings.vlm.engine == "server" and not with_vllm:
        progress.say("The vision-language model is left to its server; --vllm fetches it too.")
    weights = weights_of(steps, with_vllm=with_vllm)
    if said := require_disk(weights):
        progress.say(f"{said}.")
    for each in weights:
        each.fetch()
        progress.say(f"Ready: {each.location}")
    review = steps.settings.review
    for is_needed, package, version in (
        (with_vllm, "vllm", vllm.VERSION),
        (review.tool == "label-studio" and not review.url, "label-studio", label_studio.VERSION),
    ):
        if is_needed:
            installed(package, version, progress)
            progress.say(f"Ready: {package} {version}")


def small_roles(steps: Steps) -> list[str]:
    """The small models that a build may load."""
    roles = {role for step in steps.by_name.values() for role in step.identity.models}
    if getattr(steps.settings, "pool", None):
        roles |= {"likeness"}
    return [role for role in vars(steps.deps.models) if role in roles]
