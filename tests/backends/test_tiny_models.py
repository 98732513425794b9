"""The in-process backends, through the real libraries, on tiny random-weight checkpoints."""

import inspect
import math

import pytest

from ccd.backends.edit.local import LocalEditor
from ccd.backends.vlm.chat import question
from ccd.backends.vlm.local import LocalChat
from ccd.backends.vlm.replies import choice_reply
from ccd.core.backend_settings import EditSettings, VlmSettings
from ccd.core.errors import ItemFailure, Unavailable
from ccd.core.files import DATA
from ccd.core.prompts import Prompts
from ccd.core.records import EditRequest
from ccd.core.text_files import read_toml
from ccd.core.usage import metered
from ccd.store.pictures import BlobStore, Pictures
from tests.support.backends import deps_in
from tests.support.fakes import strategy
from tests.support.photos import photo

pytestmark = pytest.mark.slow


@pytest.fixture
def pictures(tmp_path):
    return Pictures(BlobStore(tmp_path / "blobs"))


@pytest.fixture(scope="module")
def tiny_vlm(tmp_path_factory):
    from tests.support.tiny_qwen import save_qwen3_vl

    return save_qwen3_vl(tmp_path_factory.mktemp("vlm"))


def local_chat(folder, pictures, **settings):
    return LocalChat(
        deps_in(
            folder, pictures=pictures, vlm=VlmSettings(model=str(folder), device="cpu", **settings)
        )
    )


def local_editor(tmp_path, pictures, pipeline="QwenImageEditPipeline", **settings):
    from tests.support.tiny_qwen import save_qwen_image_edit

    save_qwen_image_edit(tmp_path / "editor", pipeline)
    values = {"model": "editor", "device": "cpu", "dtype": "float32", "steps": 2} | settings
    return LocalEditor(EditSettings(**values), deps_in(tmp_path, pictures=pictures))


def edit_request(pictures, attempt):
    # A wide picture keeps the pipeline's fixed megapixel honest about shape.
    anchor = pictures.save(photo(1, (200, 120)))
    return EditRequest(anchor_id="a", anchor=anchor, strategy=strategy("red"), attempt=attempt)


@pytest.mark.parametrize("thinking", [False, True])
def test_random_weights_are_held_to_the_schema(tiny_vlm, pictures, thinking):
    chat = local_chat(tiny_vlm, pictures, thinking=thinking, max_tokens=160)

    with metered() as usage:
        assert "kept to a schema" in chat.self_test(pictures.save(photo(1)))

    assert (usage.output_tokens > 40) == thinking


def test_a_two_image_check_runs_and_a_cut_off_reply_fails(tiny_vlm, pictures):
    pair = [pictures.save(photo(seed)) for seed in (1, 2)]
    asked = question(
        Prompts(), "check", pair, choice_reply(1), subject="it", options={}, differences=[]
    )

    assert local_chat(tiny_vlm, pictures).ask(asked).image_1 in "ABCD"
    with pytest.raises(ItemFailure, match="cut off"):
        local_chat(tiny_vlm, pictures, max_tokens=64, retries=0).ask(asked)


def test_an_mmir_build_runs_on_the_model_in_its_own_process(tiny_vlm, world):
    vlm = {"engine": "transformers", "model": str(tiny_vlm), "device": "cpu", "thinking": False}
    world.project.configure(
        vlm=vlm | {"max_tokens": 1500, "retries": 0},
        entities={"thresholds": {"default": 0}},
        queries={"linker": "vlm"},
    )
    world.photo(1, ["A dog at home."], "dog")
    world.candidate("dog", 11)

    result = world.build()

    assert (result.model_calls >= 2, result.entities, result.waiting) == (True, 1, 0)


@pytest.mark.parametrize("pipeline", ["QwenImageEditPipeline", "QwenImageEditPlusPipeline"])
def test_the_ladder_switches_lightning_on_and_off(tmp_path, pictures, pipeline):
    editor = local_editor(tmp_path, pictures, pipeline, lightning="lightning.safetensors")
    loaded, calls = editor._loaded[0], []
    layer = loaded.transformer.transformer_blocks[0].attn.to_v
    loaded.transformer.register_forward_hook(
        lambda *_: calls.append((not layer.disable_adapters, loaded.scheduler.config.max_shift))
    )

    draft, full = (editor.edit(edit_request(pictures, attempt)) for attempt in (1, 2))

    assert type(loaded).__name__ == pipeline
    assert editor._loaded[0] is loaded
    # Four steps without guidance; then two steps, each run with and without the prompt.
    assert calls == [(True, math.log(3))] * 4 + [(False, 1.15)] * 4
    assert draft.blob != full.blob
    assert pictures.decoded(full.blob).size == (200, 120)


def test_running_out_of_memory_gives_advice_and_frees_the_model(tmp_path, pictures):
    import torch

    def too_big(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    editor = local_editor(tmp_path, pictures, dtype="bfloat16")
    pipeline = editor._loaded[0]
    pipeline.vae.encode = too_big

    with pytest.raises(Unavailable, match=r"nothing is lost.*edit\.offload"):
        editor.edit(edit_request(pictures, 1))
    assert pipeline.transformer.dtype == torch.bfloat16
    assert "_loaded" not in vars(editor)


def test_without_a_gpu_nothing_is_downloaded(tmp_path, pictures, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)

    with pytest.raises(Unavailable, match="needs a CUDA GPU"):
        LocalEditor(EditSettings(), deps_in(tmp_path, pictures=pictures)).edit(
            edit_request(pictures, 1)
        )


def test_flux_klein_edits_with_its_own_steps_and_guidance(tmp_path, pictures):
    from tests.support.tiny_qwen import save_flux_klein

    settings = EditSettings(
        model=str(save_flux_klein(tmp_path / "klein")), device="cpu", dtype="float32"
    )
    editor, passes = LocalEditor(settings, deps_in(tmp_path, pictures=pictures)), []
    editor._loaded[0].transformer.register_forward_hook(lambda *_: passes.append(1))

    first, second = (editor.edit(edit_request(pictures, attempt)) for attempt in (1, 2))

    assert (first.made_by, len(passes)) == ("klein, 4 steps, guidance 1", 8)
    assert first.blob != second.blob and pictures.decoded(first.blob).size == (200, 120)


@pytest.mark.parametrize(("name", "kind"), read_toml(DATA / "editors.toml").items())
def test_each_listed_pipeline_takes_the_arguments_that_it_is_given(name, kind):
    import diffusers

    taken = inspect.signature(getattr(diffusers, name.partition(",")[0]).__call__).parameters
    given = {"image", "prompt", "num_inference_steps", "generator", "output_type"}

    assert given | {kind.get("guided_by", "image")} <= taken.keys()
