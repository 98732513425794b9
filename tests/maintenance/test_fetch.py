import json
import os
import shutil

import pytest

from ccd.backends.models.weights import Weights
from ccd.maintenance import doctor
from tests.support.hub import Hub
from tests.support.projects import run_ccd


@pytest.fixture
def fetched(monkeypatch):
    """The names of all that `ccd fetch` goes for."""
    index = '{"_class_name": "QwenImageEditPipeline"}'
    monkeypatch.setattr(Weights, "text_of", lambda self, name: index)
    names = []
    monkeypatch.setattr(Weights, "missing_bytes", lambda self: 0)
    monkeypatch.setattr(Weights, "fetch", lambda self: names.append(self.only or self.location))
    monkeypatch.setattr(doctor, "installed", lambda package, *_: names.append(package))
    return names


def test_fetch_goes_for_what_the_workspace_uses(gpu_project, servers, cli, fetched):
    project = gpu_project()
    assert (cli("fetch", project.root).code, fetched) == (0, [])

    servers.vlm.stop()
    project.configure(backends={"editor": "diffusers"}, review={"tool": "label-studio"})
    cli("fetch", project.root)

    assert fetched == [
        "Qwen/Qwen3-VL-32B-Thinking-FP8",
        "Qwen/Qwen-Image-Edit",
        "Qwen-Image-Edit-Lightning-4steps-V1.0-bf16.safetensors",
        "vllm",
        "label-studio",
    ]


def test_a_server_on_another_node_is_prepared_when_asked(gpu_project, cli, fetched):
    project = gpu_project(vlm={"urls": ["http://gpu-node.test:8000/v1"]})

    assert ("--vllm" in cli("fetch", project.root).err, fetched) == (True, [])
    cli("fetch", project.root, "--vllm")
    assert fetched == ["Qwen/Qwen3-VL-32B-Thinking-FP8", "vllm"]


def test_an_mmir_workspace_gets_only_its_small_models(world, cli, fetched):
    world.fill().project.configure(queries={"checker": "detector"})

    assert cli("fetch", world.project.root).code == 0
    assert fetched == ["facebook/detr-resnet-50", "google/siglip2-base-patch16-224"]


@pytest.mark.slow
def test_after_a_fetch_a_build_needs_no_hub(gpu_project, tmp_path):
    from tests.support.tiny_qwen import save_qwen3_vl, save_qwen_image_edit

    editor = save_qwen_image_edit(tmp_path / "models" / "editor")
    vlm, drafts = save_qwen3_vl(tmp_path / "vlm"), tmp_path / "drafts"
    (vlm / "model.onnx").write_bytes(b"never loaded")
    (drafts / "4").mkdir(parents=True)
    (drafts / "other.safetensors").write_bytes(b"another model's")
    shutil.move(editor.parent / "lightning.safetensors", drafts / "4")
    edit = {"model": "tiny/editor", "lightning": "tiny/drafts/4/lightning.safetensors"}
    project = gpu_project(
        backends={"editor": "diffusers", "search": []},
        strategies={"per_anchor": 1, "edit_attempts": 1},
        edit=edit | {"device": "cpu", "dtype": "float32", "pad_to": "square"},
    )
    local_vlm = gpu_project(
        name="local", vlm={"engine": "transformers", "model": "tiny/vlm", "device": "cpu"}
    )
    local_vlm.configure(backends={"captioner": "rules", "checker": "none"})

    def ccd(*arguments, offline):
        names = {"HF_HOME": tmp_path / "home", "HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": offline}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        return run_ccd(*arguments, env=inherited | {k: str(v) for k, v in names.items()})

    with Hub({"tiny/editor": editor, "tiny/drafts": drafts, "tiny/vlm": vlm}) as hub:
        early = ccd("fetch", project.root, offline=1)
        assert (early.returncode, "Cannot get the model tiny/editor" in early.stderr) == (3, True)
        for root in (project.root, local_vlm.root):
            fetch = ccd("fetch", root, offline=0)
            assert fetch.returncode == 0, fetch.stderr
        assert not [path for path in hub.downloads() if "other" in path or "onnx" in path]

    build = ccd("build", project.root, "--json", offline=1)
    doctor = ccd("doctor", local_vlm.root, offline=1)

    assert build.returncode == 0, build.stderr
    funnel = {row["stage"]: row for row in json.loads(build.stdout)["funnel"]}
    assert funnel["acquire"]["passed"] == 1
    assert "ok    vlm: tiny/vlm loaded" in doctor.stdout, doctor.stdout + doctor.stderr
