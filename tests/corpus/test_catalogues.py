"""What shops, labelling tools and clones without Git LFS leave in a corpus."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccd.core.errors import InputError
from ccd.corpus.probe import inspect_corpus
from tests.support.corpora import bytes_of, captions_of, opened, statuses_of, write, write_tar
from tests.support.image_server import jpeg

ONE, TWO = jpeg(1), jpeg(2)
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 3329\n"


def sheet(path, *rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return write(path, text.getvalue())


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("<p>A <strong>pine</strong> st<em>ool</em>.</p>", "A pine stool."),
        (
            "<UL><li>Blue glass</li><li>30&nbsp;cm</li></UL>Tall<br/>vase",
            "Blue glass 30 cm Tall vase",
        ),
        ("Salt &amp; pepper, 5&#34; caf&eacute; set", 'Salt & pepper, 5" café set'),
        ("<b>A lamp</b>&nbsp;", "A lamp"),
        ("&lt;p&gt;Salt &amp;amp; pepper&lt;/p&gt;", "Salt & pepper"),
        ('<style>p {color: red}</style><p class="a">A lamp</p><!-- draft -->', "A lamp"),
        ("R&D at AT&T; <PERSON> has 1 < 2 > 0 &copy", "R&D at AT&T; <PERSON> has 1 < 2 > 0 &copy"),
    ],
)
def test_html_becomes_text_in_every_format(tmp_path, written, meant):
    coco = {"images": [{"id": 1, "file_name": "a.jpg"}]}
    for path in (
        sheet(tmp_path / "c.csv", ["image", "caption"], ["a.jpg", written]),
        write(tmp_path / "c.json", coco | {"annotations": [{"image_id": 1, "caption": written}]}),
        write_tar(tmp_path / "0.tar", {"a.jpg": ONE, "a.txt": written.encode()}),
    ):
        corpus = opened(path)
        assert (captions_of(corpus), corpus.warnings) == ({"a.jpg": [meant]}, [])


def test_a_lone_tag_is_markup_in_a_description_and_is_named_elsewhere(tmp_path):
    text = "A <b>pine</b> stool"
    path = sheet(tmp_path / "c.csv", ["image", "caption", "Body (HTML)"], ["a.jpg", text, text])

    assert captions_of(opened(path, caption_column="Body (HTML)")) == {"a.jpg": ["A pine stool"]}
    assert captions_of(plain := opened(path)) == {"a.jpg": [text]} and "HTML" in plain.warnings[0]


@given(st.lists(st.sampled_from([*"<>/&;#![ a", "<p>", "</b>", "amp", "x0", "--"])).map("".join))
def test_any_markup_gives_captions_or_none(tmp_path, text):
    corpus = opened(write(tmp_path / "c.json", [{"image": "a.jpg", "description": text}]))

    assert all(caption.strip() for caption in captions_of(corpus)["a.jpg"])


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("between", [", ", ",", ";", "|", "\n"])
@pytest.mark.parametrize("start", ["", "https://shop.test/w_9,h_9/"])
def test_the_first_of_a_cells_images_is_taken(tmp_path, delimiter, between, start):
    rows = [[f"A {n}", f"{start}{n}.jpg{between}{start}{n}-side.jpg"] for n in ("mug", "cap")]
    corpus = opened(
        sheet(tmp_path / "c.csv", ["Description", "Images"], *rows, delimiter=delimiter)
    )

    assert captions_of(corpus) == {f"{start}mug.jpg": ["A mug"], f"{start}cap.jpg": ["A cap"]}
    assert len(corpus.warnings) == 1


def test_a_name_may_hold_a_comma(tmp_path):
    corpus = opened(sheet(tmp_path / "c.csv", ["image", "caption"], ["Paris, 2019.jpg", "A tower"]))

    assert (list(captions_of(corpus)), corpus.warnings) == (["Paris, 2019.jpg"], [])


def articles(folder, ids):
    return sheet(folder / "c.csv", ["image_id", "caption"], *([id, "A coat"] for id in ids))


@pytest.mark.parametrize("is_named", [False, True])
def test_images_are_found_by_name_across_subfolders(tmp_path, is_named):
    # The first folder alone has more than the reader's sample, as in a sorted catalogue.
    files = {f"images/020/020{n:04}.jpg": ONE for n in range(120)}
    files |= {f"images/033/x/033{n:04}.jpg": TWO for n in range(20)}
    for name, data in files.items():
        write(tmp_path / name, data)
    path = articles(tmp_path, [int(name[-11:-4]) for name in files])

    corpus = opened(path, **{"images": tmp_path / "images"} if is_named else {})

    assert bytes_of(corpus) == list(files.values())


def test_a_name_that_two_subfolders_have_is_ambiguous(tmp_path):
    for name in ("a/1.jpg", "b/2.jpg", "c/3.jpg", "a/4.jpg", "b/4.jpg"):
        write(tmp_path / name, ONE)

    found = statuses_of(opened(articles(tmp_path, range(1, 5))))

    assert found == {"1": "ok", "2": "ok", "3": "ok", "4": "ambiguous_name"}


@pytest.mark.parametrize("other", [range(4), range(19, 20)], ids=["thumbnails", "moved away"])
def test_a_missing_photo_is_not_taken_from_a_folder_of_another_kind(tmp_path, other):
    for number in range(other[-1]):
        write(tmp_path / "images" / f"{number}.jpg", ONE)
    for number in other:
        write(tmp_path / "images/other" / f"{number}.jpg", TWO)

    found = statuses_of(opened(articles(tmp_path, range(other[-1] + 1))))

    assert list(found.values()) == ["ok"] * other[-1] + ["missing"]


def test_a_pointer_in_place_of_an_image_is_named(tmp_path):
    write(tmp_path / "1.jpg", POINTER)

    ((_, probe),) = inspect_corpus(opened(articles(tmp_path, [1])), 100)

    assert probe.reason == "unreadable" and "Git LFS" in probe.detail


@pytest.mark.parametrize("name", ["metadata.csv", "c.json", "c.xlsx", "0.tar", "0.parquet"])
def test_so_is_one_in_place_of_the_captions(tmp_path, name):
    for path in (write(tmp_path / name, POINTER), tmp_path):
        with pytest.raises(InputError, match="Git LFS"):
            opened(path)


def test_label_studio_on_windows_encodes_its_backslashes(tmp_path):
    write(tmp_path / "shots/a.jpg", ONE)
    rows = [{"image": "/data/local-files/?d=shots%5Ca.jpg", "caption": "A kite"}]

    assert bytes_of(opened(write(tmp_path / "export.json", rows))) == [ONE]


def test_a_detectors_labels_give_way_to_captions_but_not_to_its_classes(tmp_path):
    write(tmp_path / "data/a.jpg", ONE)
    write(tmp_path / "data/a.txt", "0 0.51 0.48 0.2 0.31")
    write(tmp_path / "labels.txt", "kite\ngoat\n")
    assert opened(tmp_path).is_bare

    write(tmp_path / "photos.csv", "image,caption\ndata/a.jpg,A kite")

    assert captions_of(opened(tmp_path)) == {"data/a.jpg": ["A kite"]}
