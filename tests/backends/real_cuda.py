"""The in-process backends on a real card, with tiny random weights: `make test-cuda`."""

import pytest
import torch

from ccd.backends.devices import NoRoom, choose_device, memory_of, require_driver_for_torch
from ccd.backends.edit.local import LocalEditor
from ccd.backends.vlm.local import LocalChat
from ccd.core.backend_settings import EditSettings, VlmSettings
from ccd.core.errors import Unavailable
from ccd.core.records import EditRequest
from ccd.store.pictures import BlobStore, Pictures
from tests.support.backends import deps_in
from tests.support.fakes import strategy
from tests.support.photos import photo
from tests.support.tiny_qwen import save_flux_klein, save_qwen3_vl, save_qwen_image_edit


@pytest.fixture
def pictures(tmp_path):
    return Pictures(BlobStore(tmp_path / "blobs"))


def edit(editor, pictures, attempt):
    anchor = pictures.save(photo(1, (200, 120)))
    asked = EditRequest(anchor_id="a", anchor=anchor, strategy=strategy("red"), attempt=attempt)
    return editor.edit(asked).blob


def test_the_driver_and_the_cards_free_memory_are_read():
    require_driver_for_torch()
    free = torch.cuda.mem_get_info(0)[0]
    by_driver = memory_of(f"GPU-{torch.cuda.get_device_properties(0).uuid}").free

    assert by_driver == pytest.approx(free, rel=0.02)
    assert choose_device("cuda:0", "edit", lambda: free // 2) == "cuda:0"
    with pytest.raises(NoRoom):
        choose_device("cuda:0", "edit", lambda: 2 * free)


@pytest.mark.parametrize("thinking", [False, True])
def test_the_model_keeps_to_a_schema(tmp_path, pictures, thinking):
    settings = VlmSettings(model=str(save_qwen3_vl(tmp_path)), thinking=thinking, max_tokens=160)
    chat = LocalChat(deps_in(tmp_path, pictures=pictures, vlm=settings))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()

    assert "kept to a schema" in chat.self_test(pictures.save(photo(1)))
    assert torch.cuda.max_memory_allocated() > before


@pytest.mark.parametrize("offload", ["none", "model", "sequential"])
@pytest.mark.parametrize("kind", ["QwenImageEditPipeline", "QwenImageEditPlusPipeline", "klein"])
def test_an_edit_runs_on_the_card_and_repeats_by_its_seed(tmp_path, pictures, kind, offload):
    values = {"model": "editor", "offload": offload}
    if kind == "klein":
        save_flux_klein(tmp_path / "editor")
    else:
        save_qwen_image_edit(tmp_path / "editor", kind)
        values |= {"steps": 2, "lightning": "lightning.safetensors"}
    editor, devices = LocalEditor(EditSettings(**values), deps_in(tmp_path, pictures=pictures)), []
    editor._loaded[0].transformer.register_forward_hook(
        lambda module, given, output: devices.append(output[0].device.type)
    )

    draft, full, again = (edit(editor, pictures, attempt) for attempt in (1, 2, 1))

    assert (set(devices), draft == again, draft == full) == ({"cuda"}, True, False)
    assert pictures.decoded(full).size == (200, 120)


def test_a_card_that_runs_out_makes_the_work_wait_and_the_next_edit_loads_anew(tmp_path, pictures):
    save_qwen_image_edit(tmp_path / "editor", "QwenImageEditPipeline")
    editor = LocalEditor(
        EditSettings(model="editor", steps=2), deps_in(tmp_path, pictures=pictures)
    )
    editor._loaded[0].vae.encode = lambda *_: torch.empty(2**40, device="cuda")

    with pytest.raises(Unavailable, match="out of memory"):
        edit(editor, pictures, 1)

    assert "_loaded" not in vars(editor)
    assert pictures.decoded(edit(editor, pictures, 1)).size == (200, 120)
