"""Where the large models go, and what doctor says of the machine, with stand-in cards."""

import json
import os
import re
import shutil
import tomllib
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from ccd.backends.devices import NoRoom
from ccd.backends.edit.local import LocalEditor
from ccd.backends.vlm.local import LocalChat
from ccd.core.backend_settings import EditSettings
from ccd.core.errors import InputError, Unavailable
from ccd.evaluation.models.checkpoint import LocalEmbedder
from ccd.flows.dask import workers as dask_workers
from ccd.pipeline.backends import TwinContext
from ccd.servers import vllm
from tests.support.backends import deps_in
from tests.support.cards import GB, plug_in, sparse_checkpoint
from tests.support.hub import Hub
from tests.support.loopback import Response
from tests.support.projects import REPOSITORY

EDITOR, VLM = "Qwen/Qwen-Image-Edit", "Qwen/Qwen3-VL-32B-Thinking-FP8"
KLEIN, SMALL_VLM = "black-forest-labs/FLUX.2-klein-4B", "Qwen/Qwen3-VL-4B-Instruct"
IN_PROCESS = {"backends": {"editor": "diffusers", "search": []}, "edit": {"lightning": "none"}}


def is_weight(request):
    return "/resolve/" in request.path and not request.path.endswith("model_index.json")


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """It lists models of the real ones' sizes."""
    editor = sparse_checkpoint(tmp_path / "editor", transformer=41 * GB, text_encoder=17 * GB)
    klein = sparse_checkpoint(tmp_path / "klein", transformer=8 * GB, text_encoder=8 * GB)
    drawer = sparse_checkpoint(tmp_path / "drawer", transformer=41 * GB)
    for folder, name in ((editor, "QwenImageEdit"), (klein, "Flux2Klein"), (drawer, "QwenImage")):
        (folder / "model_index.json").write_text(json.dumps({"_class_name": f"{name}Pipeline"}))
    models = {EDITOR: editor, KLEIN: klein, "Qwen/Qwen-Image": drawer}
    for name, size in ((VLM, 36), (SMALL_VLM, 9)):
        models[name] = sparse_checkpoint(tmp_path / str(size), all=size * GB)
    with Hub(models) as hub:
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        files = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=500 * GB))
        hub.intercept = lambda request: is_weight(request) and Response({}, 403)
        yield hub
        assert not [request.path for request in hub.requests if is_weight(request)]


@pytest.fixture
def started(monkeypatch, tmp_path):
    """What `ccd serve vllm` installs and starts."""
    seen = SimpleNamespace(installed=False, command=None, cards=None)

    def install(*_):
        seen.installed = True
        return tmp_path

    def start(program, command, environment):
        seen.command, seen.cards = command, environment["CUDA_VISIBLE_DEVICES"]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(vllm, "installed", install)
    monkeypatch.setattr(os, "execve", start)
    return seen


@pytest.mark.parametrize(
    ("free", "settings", "device"),
    [
        ((1, 79, 70), {}, "cuda:1"),
        ((79, 70), {"device": "cuda:1"}, "cuda:1"),
        ((70, 79), {"device": "cuda"}, "cuda:0"),
        ((40, 40), {"device": "balanced"}, "balanced"),
        ((48,), {"offload": "model"}, "cuda:0"),
        ((8,), {"offload": "sequential"}, "cuda:0"),
        ((1,), {"model": "tiny"}, "cuda:0"),
        ((), {"device": "cpu"}, "cpu"),
    ],
)
def test_the_editor_takes_a_card_that_has_room(tmp_path, monkeypatch, free, settings, device):
    plug_in(monkeypatch, *(n * GB for n in free))
    tiny = sparse_checkpoint(tmp_path / "tiny", transformer=10**6)
    shutil.copy(tmp_path / "editor" / "model_index.json", tiny)

    assert LocalEditor(EditSettings(**settings), deps_in(tmp_path)).choose_device() == device


@pytest.mark.parametrize(
    ("free", "settings", "needed"),
    [
        ((1, 50), {}, "63.8"),
        ((1, 79), {"device": "cuda:0"}, "63.8"),
        ((24,), {"offload": "model"}, "46.8"),
        ((1,), {"offload": "sequential"}, "5.8"),
        ((79,), {"dtype": "float32"}, "127.6"),
    ],
)
def test_without_room_the_editor_downloads_nothing(tmp_path, monkeypatch, free, settings, needed):
    plug_in(monkeypatch, *(n * GB for n in free))

    with pytest.raises(NoRoom, match=f'needs {needed} GB.*--device 0.*"cuda:1"'):
        _ = LocalEditor(EditSettings(**settings), deps_in(tmp_path))._loaded


def test_a_card_that_is_not_there_is_named(tmp_path, monkeypatch):
    plug_in(monkeypatch, 79 * GB)

    with pytest.raises(Unavailable, match="last GPU here is cuda:0"):
        LocalEditor(EditSettings(device="cuda:1"), deps_in(tmp_path)).choose_device()


@pytest.mark.parametrize(
    ("options", "visible", "cards"),
    [
        ((), None, "2"),
        (("--gpus", 2), None, "2,1"),
        (("--device", "cuda:1"), None, "1"),
        (("--device", "1,2"), None, "1,2"),
        (("--device", "1"), "0,2", "2"),
    ],
)
def test_vllm_starts_on_the_chosen_cards(
    gpu_project, cli, started, monkeypatch, options, visible, cards
):
    plug_in(monkeypatch, 9 * GB, 70 * GB, 79 * GB, with_torch=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    assert cli("serve", "vllm", gpu_project().root, *options).code == 0

    flags = dict(zip(started.command[3::2], started.command[4::2], strict=True))
    assert (started.cards, flags["--tensor-parallel-size"]) == (cards, str(cards.count(",") + 1))
    assert '"image": 9' in flags["--limit-mm-per-prompt"]


@pytest.mark.parametrize(
    ("cuda", "options", "said"),
    [
        (12040, (), "driver 550.54 offers only CUDA 12. Install driver 580 or later"),
        (13000, ("--device", "0"), "needs over 36.0 GB on GPU 0, which has 9.0 GB free"),
        (13000, ("--device", "2"), "beyond the 2 GPU(s)"),
        (13000, ("--device", "left"), "--device cannot be 'left'"),
        (13000, ("--device", "0,1", "--gpus", 3), "names 2 card(s)"),
    ],
)
def test_vllm_is_refused_before_its_install(
    gpu_project, cli, started, monkeypatch, cuda, options, said
):
    plug_in(monkeypatch, 9 * GB, 79 * GB, cuda=cuda, with_torch=False)

    refused = cli("serve", "vllm", gpu_project().root, *options)

    assert (refused.code > 0, said in refused.err, started.installed) == (True, True, False)


@pytest.mark.parametrize(
    ("free", "vlm", "expected"),
    [
        ((1, 79, 79), {}, ["1", "2", None]),
        ((1, 2), {}, ["0,1", None, None]),
        ((79, 79), {"engine": "transformers"}, ["0,1", None, None]),
    ],
)
def test_local_workers_keep_off_a_busy_card(gpu_project, monkeypatch, free, vlm, expected):
    plug_in(monkeypatch, *(n * GB for n in free))
    context = TwinContext.of(gpu_project(vlm=vlm, **IN_PROCESS).workspace)

    workers = dask_workers.cluster_spec(context, 3, "scratch")["workers"].values()

    assert [w["options"]["env"].get("CUDA_VISIBLE_DEVICES") for w in workers] == expected


def marks(doctor):
    lines = (line.partition(":")[0].split(maxsplit=1) for line in doctor.out.splitlines()[:-1])
    return {part: mark for mark, part in lines}


@pytest.mark.slow
def test_on_one_card_doctor_tries_the_model_whose_turn_it_is(
    gpu_project, servers, cli, monkeypatch
):
    project = gpu_project(**IN_PROCESS)
    plug_in(monkeypatch, 1 * GB)
    serving = cli("doctor", project.root)

    servers.vlm.stop()
    plug_in(monkeypatch, 79 * GB)
    monkeypatch.setattr(LocalEditor, "self_test", lambda self, picture: self.choose_device())
    editing = cli("doctor", project.root)

    machine = dict.fromkeys(("gpu", "disk", "corpus"), "ok")
    served = ("vlm", "large group", "check of twins", "check of captions")
    assert (serving.code, editing.code) == (0, 0)
    assert marks(serving) == machine | dict.fromkeys(served, "ok") | {"editor": "later"}
    assert marks(editing) == machine | {"vlm": "later", "editor": "ok"}
    # A server that is running has its weights.
    assert ("58.0 GB of weights" in serving.out, "94.0 GB of weights" in editing.out) == (
        True,
        True,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cuda", "disk", "part", "said"),
    [(12040, 500, "gpu", "driver 580 or later"), (13000, 20, "disk", "set HF_HOME")],
)
def test_doctor_loads_no_editor_on_a_machine_that_cannot_take_it(
    gpu_project, cli, monkeypatch, cuda, disk, part, said
):
    plug_in(monkeypatch, 79 * GB, 79 * GB, cuda=cuda)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=disk * GB))

    doctor = cli("doctor", gpu_project(**IN_PROCESS).root)

    unwell = {name: mark for name, mark in marks(doctor).items() if mark != "ok"}
    assert (doctor.code, unwell, said in doctor.out) == (
        1,
        {part: "FAULT", "editor": "later"},
        True,
    )


@pytest.mark.parametrize(("free", "is_said"), [((79 * GB,), True), ((), False)])
def test_evaluation_says_why_it_leaves_a_gpu_unused(monkeypatch, caplog, free, is_said):
    plug_in(monkeypatch, *free, cuda=12040)

    assert LocalEmbedder._device().type == "cpu"
    assert ("driver 580 or later" in caplog.text) == is_said


@pytest.mark.slow
def test_a_pipeline_that_does_not_edit_is_refused_before_its_download(gpu_project, monkeypatch):
    plug_in(monkeypatch, 79 * GB)
    project = gpu_project(backends=IN_PROCESS["backends"], edit={"model": "Qwen/Qwen-Image"})

    with pytest.raises(InputError, match="QwenImagePipeline to diffusers, and does not edit"):
        project.build()


@pytest.mark.parametrize(("offload", "mark"), [("model", "ok"), ("none", "FAULT")])
def test_doctor_holds_the_recipe_for_one_small_card_to_its_memory(
    gpu_project, cli, monkeypatch, offload, mark
):
    page = (REPOSITORY / "docs" / "gpu-profile.md").read_text()
    recipe = tomllib.loads(re.search(r"## One 24 GB card.*?```toml\n(.*?)```", page, re.S)[1])
    project = gpu_project(
        backends={"editor": "diffusers", "search": [], "checker": "none"}, **recipe
    )
    project.configure(edit={"offload": offload}, backends={"captioner": "rules"})
    plug_in(monkeypatch, 23 * GB)
    for kind in (LocalEditor, LocalChat):
        monkeypatch.setattr(kind, "self_test", lambda self, picture: "it ran")

    assert marks(cli("doctor", project.root))["gpu memory"] == mark
