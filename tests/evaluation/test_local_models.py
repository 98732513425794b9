import json
import shutil

import numpy as np
import pytest

import ccd
from ccd.core.backend_settings import ModelSettings
from ccd.core.errors import InputError, Unavailable
from ccd.evaluation.models.dual_encoder import DualEncoder
from ccd.evaluation.ranking import unit
from ccd.evaluation.run import open_embedder
from tests.support.photos import photo, write_rows

pytestmark = pytest.mark.slow
TEXTS = ["a cat", "two dogs in the snow", "a bus"]


@pytest.fixture(scope="module")
def tiny():
    from tests.support import tiny_encoders

    return tiny_encoders


@pytest.mark.parametrize("family", ["clip", "siglip", "blip", "align", "altclip"])
def test_each_family_scores_as_its_own_forward_pass_does(tiny, tmp_path, family):
    model, processor = tiny.dual_encoder(tmp_path, family)
    images = [photo(seed) for seed in range(2)]
    padding = {"padding": "max_length", "max_length": tiny.LIMIT} if family == "siglip" else {}
    inputs = processor.tokenizer(TEXTS, **{"padding": True} | padding, return_tensors="pt")
    inputs.update(processor.image_processor(images, return_tensors="pt"))
    if family == "blip":
        expected = model(**inputs, use_itm_head=False).itm_score
    else:
        output = model(**inputs)
        expected = output.image_embeds @ output.text_embeds.T
    with open_embedder(str(tmp_path)) as embedder:
        texts, cut = embedder.texts([*TEXTS, "x" * (tiny.LIMIT - 2), "x" * (tiny.LIMIT - 1)], None)
        found = unit(embedder.images(images, None)) @ unit(texts[:3]).T
    assert found == pytest.approx(expected.detach().numpy(), abs=1e-5)
    assert len(np.unique(found)) == 6
    assert cut == [False] * 4 + [True]


def test_weights_that_would_be_random_are_refused(tiny, tmp_path, release):
    tiny.dual_encoder(tmp_path / "captioner", "blip-captioner")
    with pytest.raises(InputError, match="trained for retrieval"):
        ccd.evaluate(release, models=tmp_path / "captioner")


def test_a_cached_model_is_not_loaded_again_until_its_weights_change(
    tiny, tmp_path, release, monkeypatch
):
    tiny.dual_encoder(tmp_path / "a" / "clip", "clip")
    first = ccd.evaluate(release, models=tmp_path / "a" / "clip", t2i_instruction="Find it.")
    assert "clip is a dual encoder, so it was given no instruction." in first["warnings"]
    moved = shutil.copytree(tmp_path / "a" / "clip", tmp_path / "b" / "clip")
    with monkeypatch.context() as patch:
        patch.delattr(DualEncoder, "_loaded")
        assert ccd.evaluate(release, models=moved)["models"] == first["models"]
    tiny.dual_encoder(moved, "clip", seed=1)
    assert ccd.evaluate(release, models=moved)["recall"] != first["recall"]


def test_remote_code_runs_only_when_asked_for(tiny, tmp_path, release, cli, monkeypatch):
    monkeypatch.setattr(
        "transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "code")
    )
    folder, mark = tmp_path / "custom", tmp_path / "it-ran"
    tiny.dual_encoder(folder, "clip")
    (folder / "own.py").write_text(
        f"from transformers import CLIPModel\nprint('hello')\nopen({str(mark)!r}, 'w').close()\n"
        "class Own(CLIPModel):\n"
        "    def get_text_features(self, **inputs):\n"
        "        return super().get_text_features(**inputs).pooler_output\n"
    )
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "own.Own"}}))
    refused = cli("evaluate", release, "--model", folder)
    assert refused.code == 2 and "--trust-remote-code" in refused.err and not mark.exists()
    allowed = cli("evaluate", release, "--model", folder, "--trust-remote-code", "--json")
    assert json.loads(allowed.out)["model"] == "custom" and mark.exists()


def test_sentence_transformers_gets_an_instruction_for_each_direction(tiny, tmp_path, release):
    model = tiny.mllm_embedder(tmp_path / "mllm")
    loaded = ccd.load_release(release)
    images = [str(loaded.image_path(row)) for row in loaded.rows]
    texts = [caption for row in loaded.rows for caption in row.captions]
    np.savez(
        tmp_path / "direct.npz",
        image=model.encode(images),
        text=model.encode(texts),
        image_query=model.encode(images, prompt="Find a caption."),
        text_query=model.encode(texts, prompt="Find an image."),
    )
    asked = {"i2t_instruction": "Find a caption.", "t2i_instruction": "Find an image."}
    result = ccd.evaluate(
        release, models=tmp_path / "mllm", embeddings=tmp_path / "direct.npz", **asked
    )
    ours, direct = result["models"]
    assert (ours["recall"], ours["fg_cda"]) == (direct["recall"], direct["fg_cda"])
    assert ours["recall"] != ccd.evaluate(release, models=tmp_path / "mllm")["recall"]
    with open_embedder(str(tmp_path / "mllm")) as embedder:
        assert embedder.texts(["a cat", "a cat " * 40], "Find it.")[1] == [False, True]
    # It is refused from its configuration, before any weight is needed.
    (tmp_path / "mllm-base" / "model.safetensors").unlink()
    with pytest.raises(InputError, match="neither a dual encoder"):
        ccd.evaluate(release, models=tmp_path / "mllm-base")


def vectors(spec):
    with open_embedder(str(spec)) as embedder:
        texts, _ = embedder.texts(["A Cat", "two dogs in the snow " * 9], None)
        return unit(np.concatenate([texts, embedder.images([photo(1)], None)]))


@pytest.mark.parametrize(("family", "has_head"), [("clip", 0), ("siglip", 0), ("siglip", 1)])
def test_a_dual_encoder_packaged_for_sentence_transformers_gives_the_same(
    tiny, tmp_path, family, has_head
):
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense

    tiny.dual_encoder(tmp_path / "plain", family)
    packaged = SentenceTransformer(str(tmp_path / "plain"))
    if has_head:
        same = {"activation_function": torch.nn.Identity(), "init_weight": -torch.eye(16)}
        packaged.append(Dense(16, 16, bias=False, **same))
    packaged.save(str(tmp_path / "packaged"), create_model_card=False)
    expected = vectors(tmp_path / "plain") * (-1 if has_head else 1)
    assert vectors(tmp_path / "packaged") == pytest.approx(expected, abs=1e-5)


def test_a_lora_gives_the_vectors_of_its_merged_model(tiny, tmp_path):
    from peft import LoraConfig, get_peft_model

    model, processor = tiny.dual_encoder(tmp_path / "base", "clip")
    base = type(model).from_pretrained(tmp_path / "base")
    tuned = get_peft_model(base, LoraConfig(target_modules=["v_proj"], init_lora_weights=False))
    tuned.save_pretrained(tmp_path / "lora")
    tuned.merge_and_unload().save_pretrained(tmp_path / "merged")
    with pytest.raises(InputError, match="has no tokenizer"):
        open_embedder(str(tmp_path / "merged"))
    processor.save_pretrained(tmp_path / "merged")

    assert vectors(tmp_path / "lora") == pytest.approx(vectors(tmp_path / "merged"), abs=1e-5)
    assert vectors(tmp_path / "lora") != pytest.approx(vectors(tmp_path / "base"), abs=1e-3)
    shutil.rmtree(tmp_path / "base")
    with pytest.raises(InputError, match="is an adapter"):
        open_embedder(str(tmp_path / "lora"))


def test_open_clips_folders_and_files_give_its_own_vectors(tmp_path):
    import open_clip
    import torch

    layers = {"width": 16, "layers": 1}
    vision = layers | {"image_size": 32, "patch_size": 16, "head_width": 8}
    config = {"embed_dim": 8, "vision_cfg": vision, "text_cfg": layers | {"heads": 2}}
    (tmp_path / "Tiny-1.json").write_text(json.dumps(config))
    open_clip.add_model_config(tmp_path / "Tiny-1.json")
    model, _, transform = open_clip.create_model_and_transforms("Tiny-1")
    tokens = open_clip.get_tokenizer("Tiny-1")(["A Cat", "two dogs in the snow " * 9])
    with torch.no_grad():
        own = model.eval().encode_text(tokens), model.encode_image(transform(photo(1))[None])
    (folder := tmp_path / "tuned").mkdir()
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    with pytest.raises(InputError, match="but no open_clip_model"):
        open_embedder(str(folder))
    torch.save(model.state_dict(), folder / "open_clip_pytorch_model.bin")
    trained = {f"module.{name}": value for name, value in model.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": trained}, file := tmp_path / "epoch_3.pt")

    for spec in (folder, f"Tiny-1={file}"):
        assert vectors(spec) == pytest.approx(unit(np.concatenate(own)), abs=1e-5)
    with pytest.raises(InputError, match="bare checkpoint file"):
        open_embedder(str(file))
    torch.save(model, file)
    with pytest.raises(InputError, match="no pickled code"):
        vectors(f"Tiny-1={file}")


def test_a_model_near_chance_is_doubted(tiny, tmp_path, release):
    tiny.dual_encoder(tmp_path / "random", "clip")
    warnings = ccd.evaluate(release, models=tmp_path / "random")["warnings"]
    assert sum("chance" in warning for warning in warnings) == 1


def test_names_that_are_no_model(tmp_path, release):
    with pytest.raises(InputError, match="has no config"):
        ccd.evaluate(release, models=tmp_path)
    with pytest.raises(InputError, match="neither a folder nor a model"):
        ccd.evaluate(release, models=tmp_path / "absent")
    with pytest.raises(Unavailable, match="Cannot fetch"):
        ccd.evaluate(release, models="nobody/nothing")
    with pytest.raises(InputError, match="neither a dual encoder"):
        ccd.evaluate(release, models="facebook/dinov2-small")


def test_siglip2_matches_real_photos_to_their_captions(tmp_path):
    from PIL import Image
    from skimage import data

    captions = {
        "chelsea": "A Tabby Cat",
        "rocket": "A Rocket At Night",
        "coffee": "A Cup Of Coffee",
    }
    rows = [{"file_name": f"{name}.png", "captions": [text]} for name, text in captions.items()]
    rows[0]["captions"].append("a cat with green eyes " * 20)
    corpus = write_rows(tmp_path / "corpus", rows)
    for name in captions:
        Image.fromarray(getattr(data, name)()).save(corpus / f"{name}.png")
    # The audit's own, which is found on disk by its bare name.
    result = ccd.evaluate(corpus, models=ModelSettings().text_matcher.partition("@")[0])
    assert (result["recall"]["all"]["rsum"], result["truncated_captions"]) == (600, 1)
