import json
from itertools import product
from statistics import median

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ccd
from ccd.core.progress import Progress
from ccd.evaluation import ranking
from ccd.evaluation.bootstrap import Bootstrap
from ccd.evaluation.dataset import Dataset, DatasetImage
from ccd.evaluation.embeddings import Embeddings
from ccd.evaluation.ranking import Space, nearest, unit
from ccd.evaluation.results import Evaluation, score

ASPECTS = ("entity.type", "entity.emotion", "scene.type")


def leaves(tree, path=()):
    for key, value in tree.items():
        yield from (
            leaves(value, (*path, key)) if isinstance(value, dict) else [((*path, key), value)]
        )


def scored(items, image, text, image_query=None, text_query=None, name="model"):
    dataset = Dataset("test", "test", items, read=None)
    i2t = t2i = Space(unit(image), unit(text), dataset.owners)
    if image_query is not None:
        i2t = Space(unit(image_query), unit(text), dataset.owners)
    if text_query is not None:
        t2i = Space(unit(image), unit(text_query), dataset.owners)
    return score(name, dataset, Embeddings({"i2t": i2t, "t2i": t2i}), Progress())


def values(items, *arrays):
    return {path: figure.value for path, figure in scored(items, *arrays).figures.items()}


def paired_items(anchors, captions=2):
    texts = ("a",) * captions
    twins = [DatasetImage(f"twin {n}", texts, n, ASPECTS[0], "edit") for n in range(anchors)]
    return [DatasetImage(str(n), texts) for n in range(anchors)] + twins


def test_the_authors_figures_are_matched(sample_data, cli):
    folder = sample_data / "metrics"
    run = cli(
        "evaluate", folder / "dataset.jsonl", "--embeddings", folder / "embeddings.npz", "--json"
    )
    expected = dict(leaves(json.loads((folder / "expected.json").read_text())))
    found = dict(leaves(json.loads(run.out)))
    assert len(expected) == 46
    assert {path: found[path] for path in expected} == pytest.approx(expected, abs=0.0001)


@st.composite
def worlds(draw):
    """Shuffled groups with uneven captions, and vectors coarse enough to tie often."""
    anchors = draw(st.integers(1, 9))
    parents = draw(st.lists(st.integers(0, anchors - 1), max_size=12))
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    places = random.permutation(anchors + len(parents)).tolist()
    items = [None] * len(places)
    for place, parent in zip(places, [None] * anchors + parents, strict=True):
        twin = () if parent is None else (places[parent], str(random.choice(ASPECTS)))
        origin = {"origin": str(random.choice(["edit", "search"]))}
        items[place] = DatasetImage(
            str(place), ("a",) * int(random.integers(1, 5)), *twin, **origin
        )
    coarse, rows = draw(st.booleans()), (len(items), sum(len(item.captions) for item in items))
    arrays = [
        random.integers(-1, 2, (count, 3)) if coarse else random.standard_normal((count, 3))
        for count in rows * draw(st.integers(1, 2))
    ]
    return items, arrays


def naive(items, image, text, image_query=None, text_query=None):
    """The definitions, written out one comparison at a time."""
    owners = [row for row, item in enumerate(items) for _ in item.captions]
    own = [[t for t, owner in enumerate(owners) if owner == row] for row in range(len(items))]

    def cosines(left, right):
        with np.errstate(invalid="ignore"):
            left, right = (m / np.linalg.norm(m, axis=1, keepdims=True) for m in (left, right))
        return left @ right.T

    i2t = cosines(image if image_query is None else image_query, text)
    t2i = cosines(image, text if text_query is None else text_query).T

    def beats(scores, right, wrong):
        return scores[right] > scores[wrong] + 1e-9

    def rank(scores, rights, candidates):
        wrongs = [c for c in candidates if c not in rights]
        place = 1 + min(sum(not beats(scores, r, w) for w in wrongs) for r in rights)
        return place, not np.isnan(scores[rights]).all()

    def varies(vectors):
        alike = cosines(vectors, vectors[:1]) > 1 - 1e-9
        return len(vectors) == 1 or not alike.all()

    figures, everyone = {}, range(len(items))
    anchors = [row for row in everyone if items[row].anchor is None]
    protocols = {
        "anchors_only": (anchors, anchors),
        "anchors_vs_all": (anchors, everyone),
        "all": (everyone, everyone),
    }
    for name, (queries, pool) in protocols.items():
        texts = [t for row in pool for t in own[row]]
        ranked = {
            "i2t": ([rank(i2t[q], own[q], texts) for q in queries], varies(text)),
            "t2i": ([rank(t2i[t], [q], pool) for q in queries for t in own[q]], varies(image)),
        }
        figures["recall", name, "rsum"] = 0
        for way, (ranks, counts) in ranked.items():
            figures["recall", name, way, "median_rank"] = int(median(r for r, _ in ranks))
            for k in (1, 5, 10):
                hits = 100 * np.mean([counts and valid and r <= k for r, valid in ranks])
                figures["recall", name, way, f"r{k}"] = hits
                figures["recall", name, "rsum"] += hits
    pooled = {}
    for row, twin in enumerate(items):
        if twin.anchor is None:
            continue
        ways = [(row, twin.anchor), (twin.anchor, row)]
        by_text = [beats(t2i[t], a, b) for a, b in ways for t in own[a]]
        by_image = [beats(i2t[a], *texts) for a, b in ways for texts in product(own[a], own[b])]
        matched = [beats(i2t[a], *k) for a, b in ways for k in zip(own[a], own[b], strict=False)]
        for name in ("overall", twin.aspect, twin.aspect.split(".")[0], f"origin:{twin.origin}"):
            pooled.setdefault(("fg_cda", "t2i", name), []).extend(by_text)
            pooled.setdefault(("fg_cda", "i2t", name), []).extend(by_image)
            pooled.setdefault(("fg_cda_matched", "i2t", name), []).extend(matched)
            pooled.setdefault(("group_score", name), []).append(all(by_text + by_image))
    for (*measure, name), outcomes in list(pooled.items()):
        if name in ASPECTS:
            pooled.setdefault(("macro", *measure), []).append(np.mean(outcomes))
    return figures | {path: 100 * np.mean(outcomes) for path, outcomes in pooled.items()}


@given(worlds(), st.sampled_from([1, 3, 1024]))
def test_the_fast_path_equals_the_naive_one(monkeypatch, world, tile):
    monkeypatch.setattr(ranking, "TILE", tile)
    monkeypatch.setattr("ccd.evaluation.bootstrap.RESAMPLES", 5)
    items, arrays = world
    assert values(items, *arrays) == pytest.approx(naive(items, *arrays))


@pytest.mark.parametrize("anchors", [2, 37])
@pytest.mark.parametrize("width", [3, 768, 3583])
@pytest.mark.parametrize("kind", ["ones", "scaled", "zero", "nan", "infinite"])
def test_a_constant_or_invalid_embedding_earns_nothing(anchors, width, kind):
    random = np.random.default_rng(0)
    direction = random.standard_normal(width)

    def rows(count):
        if kind == "scaled":
            return (direction * random.uniform(0.1, 9, (count, 1))).astype(np.float32)
        return np.full((count, width), {"ones": 1, "zero": 0, "nan": np.nan}.get(kind, np.inf))

    found = values(paired_items(anchors), rows(2 * anchors), rows(4 * anchors))
    assert {value for path, value in found.items() if path[-1] != "median_rank"} == {0}


@pytest.mark.parametrize("width", [64, 768, 3583])
def test_a_twin_embedded_like_its_anchor_ties_and_so_misses(width):
    image = np.tile(np.abs(np.random.default_rng(0).standard_normal((45, width))), (2, 1))
    found = values(paired_items(45, captions=1), image, image)
    for way in ("i2t", "t2i"):
        assert found["recall", "anchors_only", way, "r1"] == 100
        assert found["recall", "all", way, "r1"] == found["fg_cda", way, "overall"] == 0
        assert found["recall", "all", way, "median_rank"] == 2


def test_breaking_the_twins_embeddings_does_not_help_their_anchors():
    image = np.random.default_rng(0).standard_normal((40, 8))
    text = image.copy()
    image[20:] = text[20:] = np.nan
    found = values(paired_items(20, captions=1), image, text)
    assert found["recall", "anchors_only", "rsum"] == 600
    assert found["recall", "anchors_vs_all", "rsum"] == found["group_score", "overall"] == 0


def test_intervals_count_anchors_and_not_comparisons():
    groups, won = np.arange(400), np.arange(400) % 2
    once = Bootstrap(400).percent(groups, won, np.ones(400))
    repeated = Bootstrap(400).percent(np.tile(groups, 50), np.tile(won, 50), np.ones(20000))
    assert once.interval == pytest.approx((50 - 4.9, 50 + 4.9), abs=0.6)
    assert repeated.interval == pytest.approx(once.interval)


def test_the_median_ranks_interval_follows_the_order_statistics():
    median_rank = Bootstrap(400).median(np.arange(400), np.arange(1, 401))
    assert median_rank.value == 200
    assert median_rank.interval == pytest.approx((180, 220), abs=3)


def test_pairing_finds_a_difference_that_separate_intervals_hide():
    random, items = np.random.default_rng(0), paired_items(150, captions=1)
    image = random.standard_normal((300, 8))
    text = image + 3 * random.standard_normal((300, 8))
    better = text.copy()
    better[::8] = image[::8]
    models = [scored(items, image, better, name="a"), scored(items, image, text, name="b")]
    path = ("fg_cda", "t2i", "overall")
    difference = Evaluation(Dataset("", "", items, None), models).differences["a", "b"][path]
    assert models[0].figures[path].interval[0] < models[1].figures[path].interval[1]
    assert difference.interval[0] > 0


def test_the_worst_failure_is_the_widest_lost_comparison():
    image = np.eye(6)
    text = image.copy()
    text[1], text[2] = image[4], image[2] + 2 * image[5]
    failures = scored(paired_items(3, captions=1), image, text).failures
    lost = [(f.query, f.right, f.wrong) for f in failures if f.direction == "t2i"]
    assert lost == [(1, 1, 4), (2, 2, 5)]


def test_nearest_leaves_out_the_querys_own_label():
    vectors = unit(np.random.default_rng(0).standard_normal((300, 4)))
    labels = np.arange(300) // 3
    places, _ = nearest(vectors, vectors, 2, (labels, labels))
    scores = np.where(labels[:, None] == labels, -2, vectors @ vectors.T)
    assert np.array_equal(np.sort(places), np.sort(np.argsort(-scores)[:, :2]))


@pytest.fixture
def five_thousand(tmp_path):
    """COCO's shape. Image n has the vector of image n + 1000, which only the full set holds."""

    def evaluate(split, name="COCO_val2014_{:012}.jpg", images=5000):
        counts = [6] * 10 + [5] * (images - 10)
        lines = [
            json.dumps(
                {"image": name.format(n), "captions": list("abcdef"[:count]), "split": split}
            )
            for n, count in enumerate(counts)
        ]
        (tmp_path / "coco.jsonl").write_text("\n".join(lines))
        image = np.tile(np.random.default_rng(0).standard_normal((1000, 16)), (5, 1))[:images]
        np.savez(tmp_path / "coco.npz", image=image, text=np.repeat(image, counts, axis=0))
        return ccd.evaluate(tmp_path / "coco.jsonl", embeddings=tmp_path / "coco.npz", out=tmp_path)

    return evaluate


def test_coco_5k_gets_both_protocols_and_the_published_figures(five_thousand, tmp_path):
    result = five_thousand("test")
    assert result["queries"]["all"] == {"i2t": 5000, "t2i": 25010}
    assert result["recall"]["all"]["t2i"] == {"r1": 0, "r5": 100, "r10": 100, "median_rank": 5}
    assert result["recall"]["five_fold_1k"]["rsum"] == 600
    assert [figure["i2t_r1"] for figure in result["published"]] == [
        77,
        73.1,
        70,
        67.9,
        63.3,
        58.6,
        58.4,
    ]
    assert "ALBEF (reported by others) & 73.1" in (tmp_path / "results.tex").read_text()


@pytest.mark.parametrize(
    "corpus",
    [{"split": "val"}, {"split": "test", "name": "{}.jpg"}, {"split": "test", "images": 1000}],
)
def test_other_corpora_get_no_published_figures(five_thousand, monkeypatch, corpus):
    monkeypatch.setattr("ccd.evaluation.bootstrap.RESAMPLES", 5)
    result = five_thousand(**corpus)
    assert result["published"] == []
    assert ("five_fold_1k" in result["recall"]) == ("images" not in corpus)
