"""Readies the machine for a workspace: fetches what it needs, and tries each part for real."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast, get_args

from ccd.annotation.studio import self_test
from ccd.backends.devices import NoRoom, choose_device, needs_cuda, require_cuda, visible_cards
from ccd.backends.edit.local import LocalEditor
from ccd.backends.models.loading import ModelSource
from ccd.backends.models.small_models import SmallModels
from ccd.backends.models.weights import Weights, gigabytes
from ccd.backends.vlm.captioner import VlmCaptioner
from ccd.backends.vlm.known_cases import caption_trial_group
from ccd.backends.vlm.local import LocalChat
from ccd.core.checker_scores import CaseRequest, CaseResult, CheckerScore, Evidence, Role
from ccd.core.errors import CcdError, ItemFailure, Rejection, Unavailable
from ccd.core.progress import Progress
from ccd.core.records import Picture
from ccd.core.settings import CorpusSettings, credit_advice
from ccd.corpus.reader import open_corpus
from ccd.engine.steps import Step, Steps
from ccd.images.codec import sample_image
from ccd.recipes import of_workspace
from ccd.servers import label_studio, vllm
from ccd.servers.processes import installed
from ccd.store.model_cache import ModelCache
from ccd.store.workspace import Workspace

_KNOWN_CASES = 20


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


def fetch_needs(steps: Steps, progress: Progress, *, with_vllm: bool | None = None) -> None:
    """Weights, and servers' environments. It needs no GPU, and loads no model."""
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


@dataclass(frozen=True)
class Finding:
    part: str
    is_well: bool
    detail: str
    was_tried: bool = True


def finding(part: str, test: Callable[[], str]) -> Finding:
    try:
        return Finding(part, True, test())
    except (CcdError, ItemFailure, Rejection) as error:
        return Finding(part, False, str(error))


def examine_backends(steps: Steps, later: dict[str, str]) -> Iterator[Finding]:
    """`later` says why a part cannot be tried now."""
    settings, root = steps.settings, steps.deps.root

    def tried(part: str, test: Callable[[], str]) -> Finding:
        return Finding(part, True, later[part], False) if part in later else finding(part, test)

    if advice := credit_advice(settings):
        yield Finding("credit", True, advice, was_tried=False)
    yield finding("corpus", partial(_readable, settings.corpus, root))
    if pool := getattr(settings, "pool", None):
        yield finding("pool", partial(_readable, pool, root))
    picture = steps.pictures.save(sample_image())
    if chat := steps.chat:
        yield (vlm := tried("vlm", partial(chat.self_test, picture)))
        if vlm.is_well and vlm.was_tried:
            # The other recipe has no captioner.
            if isinstance(captioner := steps.backends.get("captioner"), VlmCaptioner):
                yield finding("large group", partial(caption_trial_group, captioner, steps.deps))
            yield from examine_checker(steps)
    for part, backend in steps.backends.items():
        if hasattr(backend, "self_test"):
            yield tried(part, partial(backend.self_test, picture))
    # An empty cache makes each model really load and run.
    with TemporaryDirectory() as empty:
        models = SmallModels(settings.models, root, steps.pictures, ModelCache(Path(empty)))
        tests = _small_model_tests(models, picture)
        for role in small_roles(steps):
            yield tried(role, tests[role])


def examine_checker(steps: Steps) -> Iterator[Finding]:
    for role in get_args(Role):
        if step := steps.by_name.get(f"trial {role}"):
            yield finding(f"check of {role}", partial(_scored, step, role))


def _scored(step: Step, role: Role) -> str:
    """It goes on past the first cases only while they leave it open whether the model can see."""
    score, evidence = CheckerScore(role=role, model=step.identity.label), Evidence()
    numbers, wanted = count(), _KNOWN_CASES
    with ThreadPoolExecutor(step.batching.threads_per_batch) as threads:
        while not (evidence.is_trusted or evidence.has_failed):
            cases = [CaseRequest(number=number) for number in islice(numbers, wanted)]
            results = cast(list[CaseResult], list(threads.map(step.run, cases)))
            evidence.add(results)
            score, wanted = score.plus(results), evidence.cases_wanted
    if evidence.has_failed:
        raise ItemFailure(score.failure)
    return str(score)


def _readable(source: CorpusSettings, root: Path) -> str:
    corpus = open_corpus(source, root)
    first = next(corpus.entries(), None)
    if first is None:
        raise ItemFailure("it lists no images")
    corpus.locate(first).stamp()
    return f"{corpus.format}; its first image, {first.name}, is there"


def _small_model_tests(models: SmallModels, picture: Picture) -> dict[str, Callable[[], str]]:
    middle = (0.25, 0.25, 0.75, 0.75)
    return {
        "detector": lambda: f"ran, and found {len(models.detector.detect(picture))} things",
        "segmenter": lambda: f"gave {len(models.segmenter.outlines(picture, middle))} outlines",
        "regions": lambda: f"sees lettering at {models.regions.find(picture).lettering:.2f}",
        "questioner": lambda: f"sees red at {models.questioner.yes(picture, 'Is there red?'):.2f}",
        "text_matcher": lambda: f"matched text at {models.text_matcher.match(picture, 'red'):.2f}",
        "likeness": lambda: f"gave {len(models.likeness.image(picture))} dimensions",
    }


def examine(workspace: Workspace) -> Iterator[Finding]:
    """The driver and the disk where they matter, each backend that they allow, and the reviews."""
    steps = of_workspace(workspace).context.of(workspace).make_steps()
    settings, with_vllm = steps.settings, awaits_vllm(steps)
    # For each part that loads a large model here, its table in the settings.
    loaded = {"editor": "edit"} if isinstance(steps.backends.get("editor"), LocalEditor) else {}
    if steps.chat and settings.vlm.engine == "transformers":
        loaded["vlm"] = "vlm"
    on_gpu = {
        p: table for p, table in loaded.items() if needs_cuda(getattr(settings, table).device)
    }
    later: dict[str, str] = {}
    if on_gpu or with_vllm:
        yield (driver := finding("gpu", lambda: _driver(list(on_gpu.values()), with_vllm)))
        if not driver.is_well:
            later |= dict.fromkeys(on_gpu, "it needs the GPU")
    disk = finding("disk", lambda: require_disk(weights_of(steps, with_vllm=with_vllm)) or "")
    if disk.detail:
        yield disk
    if not disk.is_well:
        later |= dict.fromkeys([*loaded, *small_roles(steps)], "it needs the weights on the disk")
    if "editor" in on_gpu.keys() - later and len(visible_cards()) == 1:
        later |= _taking_turns(steps)
        if "vlm" in on_gpu:
            yield (memory := finding("gpu memory", partial(_room_for_both, steps)))
            later |= {} if memory.is_well else dict.fromkeys(on_gpu, "it needs the memory")
    yield from examine_backends(steps, later)
    if settings.review.tool != "none":
        yield finding("label studio", partial(self_test, workspace, settings))


def _driver(tables: list[str], with_vllm: bool) -> str:
    for table in tables:
        require_cuda(table)
    if with_vllm:
        vllm.require_gpu()
    return "the driver is new enough"


def _room_for_both(steps: Steps) -> str:
    """Where the model and the editor both run in the build's process, on one card."""
    editor, chat = steps.backends["editor"], steps.chat
    assert isinstance(editor, LocalEditor) and isinstance(chat, LocalChat)
    needed = editor.memory_needed() + chat.memory_needed()
    advice = 'That is with [vlm] beside it. Set edit.offload = "model", or choose smaller models.'
    card = choose_device(editor.batching.device, "edit", lambda: needed, advice)
    return f"the model and the editor need about {gigabytes(needed)}, which {card} has free"


def _taking_turns(steps: Steps) -> dict[str, str]:
    """One card holds vLLM or the editor, so the absence of the other is no fault."""
    if not (steps.chat and vllm.is_for_here(steps.settings.vlm)):
        return {}
    if awaits_vllm(steps):
        return {"vlm": "it shares the one GPU with the editor. Start vLLM to try it"}
    editor = steps.backends["editor"]
    assert isinstance(editor, LocalEditor)
    try:
        editor.choose_device()
    except CcdError as error:
        # The editor's own test reports any other fault.
        if isinstance(error, NoRoom):
            return {"editor": "it shares the one GPU with vLLM. Stop vLLM to try it"}
    return {}
