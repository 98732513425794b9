import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ccd
from ccd.core.directions import two_way_weights
from ccd.core.records import Direction
from ccd.core.taxonomy import Taxonomy
from ccd.evaluation.dataset import DatasetImage
from tests.evaluation.test_metrics import scored
from tests.support.releases import changed_group, write_npz, write_release

STATES = ("red", "blue", "green")
twins = st.tuples(
    st.permutations(STATES),
    st.sampled_from(["entity.attribute", "scene.attribute"]),
    st.sampled_from(["edit", "search"]),
    st.integers(1, 3),
)


def blind_vectors(ways, counts, guesses_twin):
    """It knows which image was edited, and takes a caption for the twin's by its words alone."""
    image, text = [], []
    for pair, (way, count) in enumerate(zip(ways, counts, strict=True)):
        own, sign = np.eye(len(ways))[pair] * 3, 1 if guesses_twin(way) else -1
        for side in (-1, 1):
            image.append([side, *own])
            text += [[side * sign, *own]] * count
    return np.array(image), np.array(text)


@given(st.lists(twins, min_size=1, max_size=24), st.randoms())
def test_knowing_the_edited_image_is_worth_nothing_in_any_mix(monkeypatch, mix, draw):
    monkeypatch.setattr("ccd.evaluation.bootstrap.RESAMPLES", 20)
    ways, items = [], []
    for (before, after, _), aspect, origin, count in mix:
        ways.append((way := Direction(aspect, "", "", before, after), origin))
        twin = DatasetImage("", ("b",) * count, len(items), aspect, origin, direction=way)
        items += [DatasetImage("", ("a",) * count), twin]
    # Any rule will do: for each two words, it picks one as the twin's.
    picks = {(min(w, w.reverse), origin): draw.random() < 0.5 for w, origin in sorted(set(ways))}

    def guesses_twin(own):
        return picks[min(own[0], own[0].reverse), own[1]] == (own[0] < own[0].reverse)

    figures = scored(items, *blind_vectors(ways, [m[-1] for m in mix], guesses_twin)).figures

    balanced = [figure for path, figure in figures.items() if "balanced" in "".join(path)]
    weights = two_way_weights(*zip(*ways, strict=True))
    assert bool(balanced) == any(weights)
    for figure in balanced:
        assert figure.value == pytest.approx(50)
        assert figure.resampled[~np.isnan(figure.resampled)] == pytest.approx(50)


def lopsided(captions=2):
    groups = [changed_group(n, "red", "blue", captions=captions) for n in range(16)]
    groups += [changed_group(n, "blue", "red", subject="car", captions=captions) for n in (16, 17)]
    style = ("photo", "sketch", "style.presentation")
    return groups + [changed_group(n, *style, captions=captions) for n in (18, 19)]


@pytest.mark.slow
def test_guessing_the_commoner_direction_wins_only_the_plain_figure(cli, tmp_path):
    groups = lopsided()
    release = write_release(tmp_path / "release", groups)
    image, text = blind_vectors(groups, [2] * 20, lambda group: group[1].strategy.after != "red")
    np.savez(blind := tmp_path / "blind.npz", image=image, text=text)
    seeing = write_npz(tmp_path / "seeing.npz", [2] * 40, noise=0)

    found = ccd.evaluate(release, embeddings=[blind, seeing])

    for way in ("i2t", "t2i"):
        assert [m["fg_cda"][way]["overall"] for m in found["models"]] == [90, 100]
        assert [m["fg_cda_balanced"][way]["overall"] for m in found["models"]] == [50, 100]
    first = found["models"][0]
    assert "style" not in first["fg_cda_balanced"]["t2i"]
    assert first["fg_cda_one_way"]["t2i"]["style"] == 100
    assert first["intervals"]["fg_cda_balanced"]["t2i"]["overall"] == [50, 50]
    assert found["effective_pairs"]["overall"] == pytest.approx(4**2 / (16 / 64 + 2), abs=0.01)
    assert found["blind"]["overall"]["accuracy"] > 75
    audited = json.loads(cli("audit", release, "--quick", "--json").out)["statistics"]["balance"]
    assert audited["effective_pairs"] == found["effective_pairs"]["overall"]
    assert [(w["change"], w["twins"]) for w in audited["wanted"]] == [("colour: blue → red", 14)]


@pytest.mark.slow
@pytest.mark.parametrize("format", ["ccd", "parquet", "coco"])
def test_an_export_with_groups_scores_as_its_release_does(cli, tmp_path, format):
    sleeves = {"name": "sleeves", "states": ["long", "short"], "alike": True}
    own = {"id": "garment.cut", "label": "Cut", "definition": "A cut.", "changes": [sleeves]}
    groups = lopsided(5)
    groups += [changed_group(20, "long", "short", own["id"], "coat", 5)]
    groups += [changed_group(21, "short", "long", own["id"], "dress", 5)]
    for number, group in enumerate(groups):
        for shot in group:
            shot.split = "test" if number > 3 else "train"
    release = write_release(tmp_path / "release", groups, Taxonomy(aspects=[own]))
    assert cli("export", release, "--format", format, "--out", tmp_path / "out").code == 0
    npz = write_npz(tmp_path / "e.npz", [5] * 36, noise=3)

    ours, theirs = (
        ccd.evaluate(p, embeddings=npz, split="test") for p in (release, tmp_path / "out")
    )

    assert ours["effective_pairs"]["garment.cut"] == 2
    assert ours | {"dataset": None} == theirs | {"dataset": None}
    cli("evaluate", tmp_path / "out", "--split", "test", "--write-inputs", tmp_path / "inputs")
    last = json.loads((tmp_path / "inputs" / "inputs.json").read_text())["images"][-1]
    assert (tmp_path / "inputs" / last).read_bytes() == max(release.glob("images/*-*")).read_bytes()


def test_status_and_the_report_name_the_reverses_wanted(project, script):
    from tests.support.fakes import strategy

    script.hooks["propose"] = lambda request: [strategy("blue", before="a red thing")]
    result = project.build()
    assert result.balance.effective_pairs == 0
    assert [(each.change, each.twins) for each in result.balance.wanted] == [
        ("thing: blue → red", 3)
    ]
    assert (
        "thing: blue → red" in (ccd.load_release(result.release).path / "report.html").read_text()
    )
