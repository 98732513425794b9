import json
import random
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

from benchmarks.audit_calibration import drawn_pairs
from ccd import load_release
from ccd.core.backend_settings import ModelSettings
from ccd.core.progress import Progress
from ccd.core.records import Direction
from ccd.core.releases import read_manifest
from ccd.evaluation.audit.blind import blind_baselines
from ccd.evaluation.audit.clues import ImageTraits, Pair
from ccd.evaluation.audit.run import run_audit
from ccd.evaluation.models.embedder import Embedder
from ccd.pipeline.release import write_documents
from tests.support.photos import photo, textured, write_corpus
from tests.support.releases import fair_group, write_release

pytestmark = pytest.mark.slow


class Thumbnails(Embedder):
    """Sees an image as its thumbnail, and a caption as the photo whose number it gives."""

    label = identity = "thumbnails"

    def images(self, images, instruction):
        return np.array([np.ravel(image.resize((4, 3))) - 127.5 for image in images])

    def texts(self, texts, instruction):
        seeds = [int(text.lower().partition("thing ")[2].partition(",")[0]) for text in texts]
        return self.images(map(photo, seeds), None), [False] * len(texts)


@pytest.fixture
def groups():
    return [fair_group(seed) for seed in range(40)]


@pytest.fixture
def audit(tmp_path):
    def run(groups):
        release = write_release(tmp_path / "audited", groups)
        return run_audit(release, None, (Thumbnails(), Thumbnails()), Progress())

    return run


def verdicts(baselines, twins="overall"):
    return {found.check: found.verdict for found in baselines if found.twins == twins}


def test_a_small_clean_release_is_neither_passed_nor_failed(audit, groups):
    found = audit(groups)
    assert list(verdicts(found.baselines).values()) == ["unsure"] * 7
    assert all(baseline.groups_needed >= 150 for baseline in found.baselines)
    assert (found.faults, found.false_negatives.count) == ([], 0)


def test_a_large_clean_release_passes_and_a_true_70_does_not():
    clean, leaky = (
        blind_baselines(drawn_pairs(0, 900, 1, odds), Progress()) for odds in (0.5, 0.7)
    )
    assert {baseline.verdict for baseline in clean} == {"pass"}
    assert verdicts(leaky)["file_size"] == "leak"


def test_with_nothing_to_find_the_intervals_cover_chance():
    runs = ([replace(p, direction=None) for p in drawn_pairs(seed, 30)] for seed in range(40))
    intervals = [each.interval for pairs in runs for each in blind_baselines(pairs, Progress())]
    assert np.mean([low <= 50 <= high for low, high in intervals]) >= 0.93


def test_lopsided_words_leak_until_they_are_balanced():
    ways = [("red", "blue")] * 4 + [("blue", "red")]
    found = blind_baselines(
        [
            Pair(
                str(n),
                "a.b",
                "edit",
                *(ImageTraits((f"A {c} cap.",)) for c in way),
                Direction("a.b", "", "", *way),
            )
            for n, way in enumerate(random.Random(0).sample(ways * 40, 200))
        ],
        Progress(),
    )
    words = {each.twins: each for each in found if each.check == "caption_words"}
    assert (words["overall"].accuracy, words["overall"].verdict) == (80, "leak")
    # Held-out folds must not push it below chance either.
    assert words["balanced"].accuracy == pytest.approx(50, abs=5)


def longer_captions(number, anchor, twin):
    twin.captions = [f"{caption} word{number} more{number}" for caption in twin.captions]


def a_telltale_word(number, anchor, twin):
    twin.captions = [caption.replace("view", "shot") for caption in twin.captions]


def a_favourite_size(number, anchor, twin):
    # Half of the anchors are larger and half smaller, so only the habit gives it away.
    anchor.image = anchor.image.resize((60 + number % 2 * 9, 45 + number % 2 * 7))


def another_encoder(number, anchor, twin):
    twin.quality = 70


def a_generators_tint(number, anchor, twin):
    twin.image = Image.blend(twin.image, Image.new("RGB", twin.image.size, "orange"), 0.15)


def a_generators_smoothness(number, anchor, twin):
    grain = np.random.default_rng(number).normal(0, 6, (48, 64, 3))
    for shot in (anchor, twin):
        shot.image = Image.fromarray(np.clip(shot.image + grain, 0, 255).astype(np.uint8))
    twin.image = twin.image.filter(ImageFilter.GaussianBlur(0.5))


@pytest.mark.parametrize(
    ("plant", "caught_by", "unseen_by"),
    [
        (longer_captions, "caption_length", "image_features"),
        (a_telltale_word, "caption_words", "caption_length"),
        (a_favourite_size, "image_size", "caption_words"),
        (another_encoder, "file_size", "image_size"),
        (a_generators_tint, "image_features", "image_size"),
        (a_generators_smoothness, "image_features", "caption_length"),
    ],
)
def test_a_planted_leak_is_caught(audit, groups, plant, caught_by, unseen_by):
    for number, group in enumerate(groups):
        plant(number, *group)
    found = audit(groups)
    judged = verdicts(found.baselines)
    assert (judged[caught_by], judged[unseen_by]) == ("leak", "unsure")
    # A tell on one side alone cannot hand a caption to its image.
    assert judged["blind_matching"] == "unsure" and not found.faults
    assert "anchors_vs_all" in found.figures["advice"][f"{caught_by} (overall)"]


def test_tells_on_both_sides_match_captions_to_images(audit, groups):
    for number, group in enumerate(groups):
        a_telltale_word(number, *group)
        a_generators_tint(number, *group)
    assert "blind_matching_by_features (overall)" in audit(groups).faults


def test_matching_is_caught_where_neither_side_gives_the_twin_away(audit, groups):
    for number, group in enumerate(groups):
        marked = group[number % 2]
        longer_captions(number, None, marked)
        another_encoder(number, None, marked)
    assert audit(groups).faults == [f"blind_matching{by} (overall)" for by in ("", "_by_features")]


def test_opposite_habits_in_two_aspects_do_not_cancel(audit, groups):
    for number, group in enumerate(groups):
        group[1].aspect = ("scene.type", "entity.type")[number % 2]
        longer_captions(number, None, group[number % 2])
    baselines = audit(groups).baselines
    assert verdicts(baselines)["caption_length"] == "unsure"
    assert verdicts(baselines, "scene.type")["caption_length"] == "leak"


def test_style_twins_may_name_their_style_but_excuse_no_other_twin(audit, groups):
    for number, group in enumerate(groups):
        group[1].aspect = ("style.presentation", "entity.type")[number % 2]
        a_telltale_word(number, *group)
    found = audit(groups)
    assert verdicts(found.baselines, "style.presentation")["caption_words"] == "expected"
    assert [b.finding for b in found.baselines if b.verdict == "leak"] == [
        "caption_words (entity.type)"
    ]


def caption_pairs(captions):
    return [
        Pair(
            str(group),
            "any",
            "edit",
            ImageTraits((first,), (1, 1), 1),
            ImageTraits((second,), (1, 1), 1),
        )
        for group, first, second in captions
    ]


def test_a_guesser_cannot_learn_a_group_by_heart():
    pairs = caption_pairs((n // 5, f"a{n // 5}x", f"b{n // 5}x") for n in range(150))
    assert {found.accuracy for found in blind_baselines(pairs, Progress())} == {50}


@pytest.mark.parametrize(
    ("subset", "verdict"), [("add_att", "leak"), ("add_obj", "leak"), ("swap_att", "unsure")]
)
def test_sugarcrepes_length_shortcut_is_found(sample_data, subset, verdict):
    rows = json.loads((sample_data / "sugarcrepe" / f"{subset}.json").read_text()).values()
    pairs = caption_pairs((r["filename"], r["caption"], r["negative_caption"]) for r in rows)
    length = blind_baselines(pairs, Progress())[0]
    assert (length.check, length.verdict) == ("caption_length", verdict)
    assert (length.accuracy > 95) == (verdict == "leak")


def test_duplicates_shared_captions_and_false_negatives_are_found(audit, groups, tmp_path):
    groups = groups[:8]
    groups[5][1].image = groups[2][0].image.resize((96, 72))
    groups[3][1].captions[1] = groups[3][0].captions[0].upper()
    groups[6][0].captions[0] = "Really thing 1, again."
    groups[7][0].captions[0] = groups[0][0].captions[0]
    found = audit(groups)
    ids = [row.id for row in load_release(tmp_path / "audited").rows]
    assert [(c.image, c.other) for c in found.duplicates.examples] == [(ids[11], ids[4])]
    assert [(c.image, c.other) for c in found.shared_captions.examples] == [(ids[7], ids[6])]
    doubts = {c.image: c for c in found.false_negatives.examples}
    assert (doubts[ids[14]].other, doubts[ids[14]].margin) == (ids[0], None)
    assert doubts[ids[12]].other in ids[2:4] and doubts[ids[12]].margin > 0
    assert found.faults == ["duplicates", "shared_captions"]


def test_the_statistics_before_and_after(audit, groups, tmp_path):
    for anchor, twin in groups:
        anchor.captions, twin.captions = ["A thing 1, here."], ["A thing 1, over there again."]
    found = audit(groups[:10]).statistics
    assert (found.before.images, found.after.images, found.aspects) == (
        10,
        20,
        {"entity.attribute": 10},
    )
    assert (found.before.mean_caption_words, found.after.mean_caption_words) == (2, 5)
    looks = Thumbnails().images(map(Image.open, sorted(tmp_path.glob("audited/images/*"))), None)
    looks /= np.linalg.norm(looks, axis=1, keepdims=True)
    expected = np.sort(looks @ looks.T)[:, -6:-1].mean()
    assert found.after.nearest_five_similarity == pytest.approx(expected, abs=1e-4)
    assert found.before.nearest_five_similarity < found.after.nearest_five_similarity


def test_overlap_with_another_corpus(cli, release, tmp_path):
    corpus = write_corpus(tmp_path / "train", [100, 101, 102])
    fair_group(4)[0].image.resize((160, 120)).save(corpus / "101.png")
    (corpus / "102.png").unlink()
    run = cli("audit", release, "--against", corpus, "--quick", "--json")
    found = json.loads(run.out)
    anchor = load_release(release).rows[8].id
    assert [(c["image"], c["other"]) for c in found["overlap"]["examples"]] == [(anchor, "101.png")]
    assert (run.code, found["faults"]) == (1, ["overlap"])
    assert "1 of the other corpus's 3 images could not be compared" in run.err


def test_an_unreadable_corpus_is_not_called_free_of_overlap(cli, release, tmp_path):
    corpus = write_corpus(tmp_path / "train", [100])
    (corpus / "100.png").unlink()
    run = cli("audit", release, "--against", corpus, "--quick")
    assert run.code == 2 and "No image of the other corpus" in run.err


def test_a_small_release_is_not_called_free_of_leaks(cli, project):
    release = project.build().release
    run = cli("audit", release, "--quick")
    assert run.code == 0 and "Too few groups for blind baselines: overall" in run.out
    assert "Too few anchors" in (load_release(release).path / "README.md").read_text()


def test_a_release_without_twins_can_be_audited(audit, groups):
    found = audit([groups[0][:1]])
    assert {baseline.verdict for baseline in found.baselines} == {"too_few"} and not found.faults


def test_the_card_and_the_audit_agree_on_a_bounded_sample(audit, groups, tmp_path, monkeypatch):
    monkeypatch.setattr("ccd.evaluation.audit.run.SAMPLED_GROUPS", 30)
    for number, group in enumerate(groups):
        longer_captions(number, *group)
        a_generators_tint(number, *group)
    found, release = audit(groups), tmp_path / "audited"
    write_documents(release, read_manifest(release))
    card = (release / "README.md").read_text()
    for row in (row for row in found.baselines if "features" not in row.check):
        figures = "{:.1f} | {:.1f} to {:.1f}".format(row.accuracy, *row.interval)
        assert f"| `{row.check}` | overall | 30 | {figures} | {row.verdict}" in card
    assert found.blind.summary.replace("'", "") in card.replace("'", "")


def test_near_copies_are_a_fault_only_across_splits(audit, groups, tmp_path):
    copies = [textured(1), ImageOps.mirror(textured(1)), textured(2), ImageOps.mirror(textured(2))]
    for (anchor, twin), image, split in zip(groups, copies, "abaa", strict=False):
        anchor.image, anchor.split, twin.split = image, split, split
    found = audit(groups[:4])
    ids = [row.id for row in load_release(tmp_path / "audited").rows]
    assert [(c.image, c.other) for c in found.across_splits.examples] == [(ids[2], ids[0])]
    assert found.faults == ["across_splits"] and "across_splits" in found.figures["advice"]


def test_the_real_likeness_model_sees_blurred_twins(cli, tmp_path, monkeypatch):
    from tests.support import tiny_encoders

    # The real text matcher is slow, and test_local_models.py tries it.
    tiny_encoders.dual_encoder(tmp_path / "matcher", "siglip")
    named = ModelSettings(text_matcher=str(tmp_path / "matcher"))
    monkeypatch.setattr("ccd.evaluation.audit.run.ModelSettings", lambda: named)
    groups = [fair_group(seed, captions=1) for seed in range(12)]
    for number, group in enumerate(groups):
        a_generators_smoothness(number, *group)
    found = json.loads(cli("audit", write_release(tmp_path / "real", groups), "--json").out)
    assert ("image_features", "leak") in [(b["check"], b["verdict"]) for b in found["baselines"]]
    assert 0 < found["statistics"]["after"]["nearest_five_similarity"] < 1


def test_the_last_line_says_what_can_be_solved_blind_where_that_is_expected(cli, groups, tmp_path):
    for _, twin in groups[:24]:
        twin.aspect, twin.quality = "style.presentation", 30
        twin.captions = [caption.replace("view", "shot") for caption in twin.captions]
    release = write_release(tmp_path / "styled", groups)

    run = cli("audit", release, "--quick")

    blind = json.loads(cli("audit", release, "--quick", "--json").out)["blind"]
    assert (run.code, blind["aspects"]) == (0, {"style.presentation": 60})
    last = run.out.splitlines()[-1]
    assert f"{blind['accuracy']:.1f}% of the pairs" in last and "found no fault" not in run.out
    assert "style.presentation (100.0% blind, 60% of the twins, expected" in last
