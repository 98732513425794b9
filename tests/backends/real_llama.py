"""A build against llama.cpp's server, which really generates. Run by `make test-llama`."""

import json
import os
import time
from pathlib import Path

import httpx
import pytest
from huggingface_hub import try_to_load_from_cache
from PIL import Image
from skimage import data

from ccd.core.backend_settings import ModelSettings
from ccd.servers.processes import free_port, running
from tests.support.loopback import Response, Service
from tests.support.photos import write_rows
from tests.support.projects import Project, run_ccd
from tests.support.qwen_servers import EditServer, kind_of
from tests.support.smolvlm_gguf import convert

MODEL, _, REVISION = ModelSettings().questioner.partition("@")
CAPTIONS = {
    "chelsea": "A tabby cat with green eyes.",
    "coffee": "A red cup of coffee on a wooden table.",
}


class Relay(Service):
    """Passes each request on unchanged, and shows what came back."""

    def __init__(self, target):
        self._target = target
        super().__init__()

    def answer(self, request):
        started = time.perf_counter()
        reply = httpx.post(self._target + request.path, json=request.json, timeout=None)
        said = reply.json()["choices"][0] if reply.is_success else reply.text
        print(f"\n{kind_of(request)}, {time.perf_counter() - started:.0f} s: {said}", flush=True)
        return Response(reply.content, reply.status_code)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("llama"), free_port("127.0.0.1")
    checkpoint = Path(try_to_load_from_cache(MODEL, "config.json", revision=REVISION)).parent
    model, tower = convert(checkpoint, folder)
    command = [os.environ["CCD_LLAMA_SERVER"], "--model", model, "--mmproj", tower, "--offline"]
    command += ["--host", "127.0.0.1", "--port", port, "--no-webui", "--ctx-size", 8192]
    command += ["--flash-attn", "off"]
    command += ["--parallel", 1, "--threads", os.environ.get("OMP_NUM_THREADS", -1)]
    url = f"http://127.0.0.1:{port}"
    with running(command, dict(os.environ), folder / "log", f"{url}/health"), Relay(url) as relay:
        yield relay


@pytest.fixture
def project(llama, tmp_path):
    """The editor is a stand-in, which paints a patch whatever it is asked."""
    rows = [
        {"file_name": f"{name}.png", "captions": [caption], "licence": "CC0-1.0"}
        for name, caption in CAPTIONS.items()
    ]
    corpus = write_rows(tmp_path / "corpus", rows)
    for name in CAPTIONS:
        Image.fromarray(getattr(data, name)()).save(corpus / f"{name}.png")
    vlm = {"urls": [llama.url], "model": MODEL, "concurrency": 1, "max_tokens": 4096}
    with EditServer() as editor:
        settings = {"vlm": vlm, "edit": {"url": editor.url}, "strategies": {"per_anchor": 2}}
        settings["backends"] = {"checker": "none"}
        yield Project(tmp_path / "workspace", corpus, base=settings)


def test_photos_reach_a_release(llama, project):
    # An item that keeps failing is given up in the third build.
    for _ in range(3):
        build = run_ccd("build", project.root, "--json", timeout=3600)
        print(build.stdout, build.stderr)
        if build.returncode != 3:
            break

    assert build.returncode == 0
    result = json.loads(build.stdout)
    assert run_ccd("verify", result["release"]).returncode == 0
    assert {"propose", "caption_write"} <= set(map(kind_of, llama.requests))
    assert json.loads(run_ccd("build", project.root, "--json").stdout)["model_calls"] == 0


def test_doctor_finds_that_so_small_a_model_cannot_check(project):
    project.configure(backends={"checker": "vlm"})

    doctor = run_ccd("doctor", project.root, timeout=3600)

    print(doctor.stdout, doctor.stderr)
    assert (doctor.returncode, "FAULT check of twins" in doctor.stdout) == (1, True)
