import csv
import json
import re

import numpy as np
import pytest

import ccd
from tests.support.releases import fair_group, write_npz, write_release

MARKUP = "<img src=x onerror=document.title='hit'> [red]"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("compared")
    groups = [fair_group(n, aspect=("scene.type", "entity.type")[n % 2]) for n in range(12)]
    for shot in (shot for group in groups for shot in group):
        shot.captions = [f"{caption} {MARKUP}" for caption in shot.captions]
    release = write_release(tmp_path / "release", groups)
    good = write_npz(tmp_path / "good.npz", [2] * 24, noise=0)
    poor = write_npz(tmp_path / "=[b]_50%<i>\x1b.npz", [2] * 24, noise=5)
    out = tmp_path / "out"
    return ["evaluate", release, "--embeddings", good, "--embeddings", poor, "--out", out], []


@pytest.fixture
def compared(cli, written):
    arguments, runs = written
    runs[:] = runs or [cli(*arguments)]
    return runs[0], arguments[-1]


@pytest.mark.slow
def test_every_output_holds_the_same_figures(compared):
    run, out = compared
    result = json.loads((out / "results.json").read_text())
    poor, (difference,) = result["models"][1], result["differences"]
    value = poor["fg_cda"]["t2i"]["scene.type"]
    assert difference["fg_cda"]["t2i"]["scene.type"] == pytest.approx(100 - value)
    with (out / "results.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["figure"] == "fg_cda/t2i/scene.type"]
    assert [float(row["value"]) for row in rows] == pytest.approx([100, value, 100 - value])
    interval = [float(rows[1][end]) for end in ("low", "high")]
    assert (interval, rows[1]["count"]) == (poor["intervals"]["fg_cda"]["t2i"]["scene.type"], "6")
    assert f"Scene Type{{*}} & 100.0 & {value:.1f} \\\\" in (out / "details.tex").read_text()
    assert f"{value:.1f} [{interval[0]:.1f},{interval[1]:.1f}]" in run.out
    assert run.out.splitlines()[-1] == f"Next: open {out / 'report.html'}"


@pytest.mark.slow
def test_the_table_of_pairs_adds_up_to_the_figures(compared):
    poor = json.loads((compared[1] / "results.json").read_text())["models"][1]
    with (compared[1] / "pairs.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["model"] != "good"]
    assert len({row["twin"] for row in rows if row["twin"].startswith(row["anchor"])}) == 12
    figures = (*poor["fg_cda"].values(), poor["fg_cda_matched"]["i2t"], poor["group_score"])
    for column, figure in zip(("i2t", "t2i", "i2t_matched", "group_score"), figures, strict=True):
        scores = [float(row[column]) for row in rows if row["aspect"] == "scene.type"]
        assert sum(scores) / 6 == pytest.approx(figure["scene.type"], abs=0.001)


def test_the_macro_average_is_not_the_commonest_aspects_score(tmp_path):
    groups = [fair_group(n, 1, "style.presentation" if n < 30 else "scene.type") for n in range(34)]
    image = np.random.default_rng(0).standard_normal((68, 16))
    # Style is always right. Of the four others, three have their captions swapped.
    np.savez(tmp_path / "m.npz", image=image, text=image[[*range(62), 63, 62, 65, 64, 67, 66]])

    found = ccd.evaluate(write_release(tmp_path / "r", groups), embeddings=tmp_path / "m.npz")

    assert found["fg_cda"]["t2i"]["overall"] == pytest.approx(100 * 31 / 34, abs=0.001)
    assert found["macro"]["fg_cda"]["t2i"] == (100 + 25) / 2
    low, high = found["intervals"]["macro"]["fg_cda"]["t2i"]
    assert 50 <= low < 62.5 < 75 < high
    assert (found["too_few_pairs"], found["warnings"]) == (["scene", "scene.type"], [])


def test_identical_captions_and_images_are_counted(tmp_path):
    groups = [fair_group(seed) for seed in range(3)]
    groups[1][0].captions[0] = groups[0][0].captions[1]
    # An image's own captions may be the same: each is a right answer.
    groups[2][1].captions[0] = groups[2][1].captions[1]
    arrays = dict(np.load(write_npz(tmp_path / "m.npz", [2] * 6)))
    arrays["image"][[3, 4]] = arrays["image"][0]
    np.savez(tmp_path / "m.npz", **arrays)

    found = ccd.evaluate(write_release(tmp_path / "r", groups), embeddings=tmp_path / "m.npz")

    captions, images = found["warnings"]
    assert captions.startswith("2 captions are identical") and "3 images are identical" in images


@pytest.mark.slow
def test_a_models_name_stays_text(compared):
    run, out = compared
    assert "=[b]_50%<i>" in run.out and "\x1b" not in run.out
    assert r"={[}b{]}\_50\%\textless{}i\textgreater{} " in (out / "results.tex").read_text()
    assert "\n'=[b]" in (out / "results.csv").read_text()


def test_models_with_one_name_are_told_apart(cli, release, npz):
    result = json.loads(cli("evaluate", release, *["--embeddings", npz] * 2, "--json").out)
    assert [model["model"] for model in result["models"]] == ["vectors (1)", "vectors (2)"]
    assert result["differences"][0]["intervals"]["recall"]["all"]["rsum"] == [0, 0]


def test_results_are_not_written_into_a_release(cli, release, npz):
    run = cli("evaluate", release, "--embeddings", npz, "--out", release / "results")
    assert run.code == 2 and "must not change" in run.err
    assert not (release / "results").exists()


@pytest.mark.slow
def test_the_report_names_images_that_it_cannot_show(cli, release, tmp_path):
    for image in release.glob("images/*"):
        image.unlink()
    poor = write_npz(tmp_path / "poor.npz", [2] * 24, noise=5)
    assert cli("evaluate", release, "--embeddings", poor, "--out", tmp_path).code == 0
    page = (tmp_path / "report.html").read_text()
    assert "Chosen" in page and "<img" not in page


@pytest.mark.slow
def test_the_report_works_offline_in_a_browser(compared, browser):
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    address = (compared[1] / "report.html").as_uri()
    page.goto(address)
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert page.title() == "Evaluation on Release 1.0.0"
    good, poor = page.locator(".heat").first.locator("tbody tr").all()
    # All twins, the mean, and each aspect. Dimensions and origins would repeat these.
    assert good.locator("td b").all_inner_texts() == ["100.0"] * 4
    shade = "cell => getComputedStyle(cell).backgroundColor"
    assert good.locator("td").first.evaluate(shade) != poor.locator("td").first.evaluate(shade)
    assert page.locator(".failure").count() == 12
    assert MARKUP in page.locator(".failure").first.inner_text()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [64] * 18


@pytest.mark.slow
def test_a_paper_gets_one_main_table_labels_and_a_figure(compared):
    out = compared[1]
    texts = [(out / f"{name}.tex").read_text() for name in ("results", "details", "dataset")]
    labels = re.findall(r"\\label\{(tab:[a-z0-9-]+)\}", "".join(texts))
    assert texts[0].count(r"\begin{table*}") == 1 and "Chance & 50.0" in texts[0]
    assert len(set(labels)) == "".join(texts).count(r"\begin{table*}")
    assert {"tab:ccd-statistics", "tab:ccd-audit"} <= set(labels)
    assert (out / "aspects.pdf").read_bytes().startswith(b"%PDF")
    assert (out / "aspects.png").read_bytes().startswith(b"\x89PNG")


def test_paths_in_python_may_start_with_a_tilde(tmp_path, monkeypatch):
    write_release(tmp_path / "release", [fair_group(seed)[:1] for seed in range(2)])
    write_npz(tmp_path / "vectors.npz", [2, 2])
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    figures = ccd.evaluate("~/release", embeddings="~/vectors.npz", out="~/scores")

    assert json.loads((tmp_path / "scores" / "results.json").read_text()) == figures
