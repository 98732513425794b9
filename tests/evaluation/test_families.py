"""Each family's vectors against its prompt, written out here and run one input at a time."""

import json
import re

import numpy as np
import pytest

import ccd
from ccd.core.errors import InputError
from ccd.evaluation.models.families import family_of, named_family
from ccd.evaluation.run import open_embedder
from tests.support.photos import photo
from tests.support.projects import REPOSITORY

IMAGE = "<|vision_start|><|image_pad|><|vision_end|>"
HELPFUL = "You are a helpful assistant."


def qwen(system, user, reply="<|endoftext|>"):
    turns = f"<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n{user}<|im_end|>\n"
    return f"{turns}<|im_start|>assistant\n{reply}"


def llava(user):
    return f"<|im_start|>user {user}<|im_end|><|im_start|>assistant\n"


# For "A cat." with the instruction "Find it", and for an image with none.
PROMPTS = {
    "gme-Qwen2-VL-2B-Instruct": (qwen("Find it", "A cat."), qwen(HELPFUL, IMAGE)),
    "Ops-MM-embedding-v1-2B": (qwen("Find it", "A cat."), qwen(HELPFUL, IMAGE)),
    "RzenEmbed-v2-7B": (qwen(HELPFUL, "Find itA cat."), qwen(HELPFUL, IMAGE)),
    "Qwen3-VL-Embedding-2B": (
        qwen("Find it.", "A cat.", ""),
        qwen("Represent the user's input.", IMAGE, ""),
    ),
    "UniME-LLaVA-OneVision-7B": (
        llava("A cat.\nSummary above sentence in one word:\n"),
        llava("<image>Summary above image in one word:\n"),
    ),
    "UniME-V2-LLaVA-OneVision-8B": (
        llava("Find it\nA cat."),
        llava("<image>Find an image caption describing the given image."),
    ),
}


@pytest.fixture(scope="module")
def tiny():
    from tests.support import tiny_mllms

    return tiny_mllms


def last_state(model, processor, prompt, image=None, *, flat=False):
    import torch

    inputs = processor(text=[prompt], images=image and [image], return_tensors="pt")
    if flat:
        inputs["position_ids"] = torch.arange(inputs["input_ids"].shape[1]).expand(3, 1, -1)
    return model(**inputs, output_hidden_states=True).hidden_states[-1][0, -1].numpy()


@pytest.mark.slow
@pytest.mark.parametrize("name", PROMPTS)
def test_a_family_is_known_by_name_and_gets_its_prompt(tiny, tmp_path, name):
    folder, image = tmp_path / name, photo(1, (476, 448))
    if "LLaVA" in name:
        made, image = tiny.llava(folder), photo(1, (1344, 1344))
    else:
        made = tiny.qwen_vl(folder, 3 if "Qwen3" in name else 2)
    flat = name.startswith(("gme", "Rzen"))

    with open_embedder(str(folder)) as embedder:
        texts, _ = embedder.texts(["A cat.", "A longer <|image_pad|> <image> one."], "Find it")
        images = embedder.images([image, photo(2, (560, 476))], None)

    assert texts[0] == pytest.approx(last_state(*made, PROMPTS[name][0]), abs=1e-4)
    assert images[0] == pytest.approx(
        last_state(*made, PROMPTS[name][1], image, flat=flat), abs=1e-4
    )


@pytest.mark.slow
def test_vlm2vec_runs_as_its_authors_code_does(tiny, tmp_path):
    """From TIGER-AI-Lab/VLM2Vec: src/model/model.py, processor.py and src/arguments.py.

    It trains a DoRA on transformers 4's layout, puts a space and words after the image token, and
    finds no image to number by row and column, since it writes no <|vision_start|>.
    """
    from safetensors.torch import load_file, save_file

    tiny.qwen_vl(tmp_path / "base")
    model, processor = tiny.lora(folder := tmp_path / "VLM2Vec-V2.0", tmp_path / "base")
    saved = load_file(file := folder / "adapter_model.safetensors")
    older = {
        key.replace("model.language_model.", "model.").replace("model.visual.", "visual."): value
        for key, value in saved.items()
    }
    assert not older.keys() & saved.keys()
    save_file(older, file)
    processor.image_processor.size.longest_edge = 28 * 28 * 1280
    large = photo(1, (1400, 1120))

    with open_embedder(str(folder)) as embedder:
        (text,), (image,) = embedder.texts(["A cat."], "Find it")[0], embedder.images([large], None)

    prompt = "<|image_pad|> Represent the given image."
    assert text == pytest.approx(last_state(model, processor, "Find it A cat."), abs=1e-4)
    assert image == pytest.approx(last_state(model, processor, prompt, large, flat=True), abs=1e-4)
    assert image != pytest.approx(last_state(model, processor, prompt, large), abs=1e-2)


@pytest.mark.slow
def test_gme_runs_without_the_code_that_it_brings(tiny, tmp_path, release):
    tiny.qwen_vl(folder := tmp_path / "checkpoint-500")
    config = json.loads((folder / "config.json").read_text())
    own = {"auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config | own))
    (folder / "modules.json").write_text('[{"type": "own.Module"}]')
    (folder / "own.py").write_text("from transformers import AutoModelForVision2Seq\n")

    with open_embedder(f"gme={folder}") as embedder:
        mixed = embedder.mixed([["A ", photo(1), " and ", photo(2)], ["A ", photo(3)]], "Find it.")

    assert np.isfinite(mixed).all() and mixed.shape == (2, 16)
    (folder / "config.json").write_text('{"model_type": "phi3_v"}')
    with pytest.raises(InputError, match="phi3_v model, which ccd cannot run"):
        ccd.evaluate(release, models=f"vlm2vec={folder}")


@pytest.mark.slow
def test_the_manuals_plug_in_for_unime(tiny, tmp_path):
    made = tiny.llava(tmp_path, "Next")
    page = (REPOSITORY / "docs" / "evaluation.md").read_text()
    code, names = re.search(r"(?s)# unime\.py\n(.*?)```", page)[1], {}
    exec(code.replace("DeepGlint-AI/UniME-LLaVA-1.6-7B", str(tmp_path)), names)

    with open_embedder(names["UniME"]) as embedder:
        (text,), (image,) = embedder.texts(["A cat."], None)[0], embedder.images([photo(1)], None)

    prompt = "[INST] {}\nSummary above {} in one word: [/INST]".format
    assert text == pytest.approx(last_state(*made, prompt("A cat.", "sentence")), abs=1e-4)
    assert image == pytest.approx(last_state(*made, prompt("<image>", "image"), photo(1)), abs=1e-4)


def test_a_plug_in_may_take_instructions(release):
    class Own:
        takes_instructions = True
        seen = set()

        def embed_images(self, images, instruction):
            self.seen.add(("image", instruction))
            return [np.asarray(image).mean(axis=(0, 1)) for image in images]

        def embed_texts(self, texts, instruction):
            self.seen.add(("text", instruction))
            return [[1, len(text), 2] for text in texts]

    ccd.evaluate(release, models=Own, t2i_instruction="Q", t2i_candidate_instruction="C")

    assert Own.seen == {("image", None), ("image", "C"), ("text", None), ("text", "Q")}


def test_other_names_have_no_family(tmp_path, monkeypatch):
    assert family_of("segment-anything", "Qwen/Qwen3-VL-8B", "TIGER-Lab/VLM2Vec-Full", "") is None
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lr=0.1").mkdir()
    assert named_family("lr=0.1") == (None, "lr=0.1")
    with pytest.raises(InputError, match="'gem' is not a family"):
        named_family("gem=model")
