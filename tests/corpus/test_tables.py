"""CSV, TSV and workbooks give one result, however they were saved."""

import csv
import gzip
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccd.core.errors import InputError
from ccd.core.settings import CorpusSettings
from ccd.corpus.listing import Reading
from ccd.corpus.plain_table import read_plain_table
from tests.support.corpora import captions_of, opened, write

CLEAN = 'image,caption\na.jpg,"A café, by night"\na.jpg,A bar\nb.jpg,Two cats\n'
RIGHT = {"a.jpg": ["A café, by night", "A bar"], "b.jpg": ["Two cats"]}
ROWS = list(csv.reader(io.StringIO(CLEAN)))


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


SAME = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": saved(ROWS, delimiter="\t").encode("utf-16"),
    "UTF-16, big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": saved(ROWS, delimiter=";"),
    "pipes": saved(ROWS, delimiter="|"),
    "sep line": "sep=;\n" + saved(ROWS, delimiter=";"),
    "all quoted": saved(ROWS, quoting=csv.QUOTE_ALL),
    "spaces after commas": CLEAN.replace("g,", "g, ").replace('"\n', '" \n'),
    "header case and spaces": CLEAN.replace("image,caption", " File Name ,CAPTION "),
    "title": "My photos, 2026\n\n" + CLEAN,
    "export details": "File,export\nRows,3\n" + CLEAN,
    "two header rows": "Photo,Text\n" + CLEAN,
    "empty rows": CLEAN.replace("\nb", "\n\n  \n,\nb") + ",\n,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "reversed columns": saved(row[::-1] for row in ROWS),
    "pandas index": saved([at or "", *row] for at, row in enumerate(ROWS)),
    "no header": saved(ROWS[1:]),
    "joined files": CLEAN.replace("b.jpg", "image,caption\nb.jpg"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "no-break spaces": CLEAN.replace("Two cats", "Two\xa0cats\xa0"),
    "control codes": CLEAN.replace("Two cats", "\x1b[31mTwo cats\x1b[0m\0"),
    "a column for each caption": 'img,Caption 1,Caption 2\na.jpg,"A café, by night",A bar\n'
    "b.jpg,Two cats,\n",
    "lists in cells": saved([ROWS[0], *RIGHT.items()]),
    "NumPy lists": "image\tcaptions\na.jpg\t['A café, by night' 'A bar']\nb.jpg\t['Two cats']",
    "token file": "a.jpg#0\tA café, by night\na.jpg#1\tA bar\nb.jpg#0\tTwo cats\n",
    "token file with spaces": "a.jpg#0 A café, by night\na.jpg#1  A bar\nb.jpg#0 Two cats\n",
}


@pytest.mark.parametrize("way", SAME)
def test_a_table_saved_another_way_reads_the_same(tmp_path, way):
    corpus = opened(write(tmp_path / "captions.CSV", SAME[way]))
    assert (captions_of(corpus), corpus.warnings) == (RIGHT, [])


def test_windows_1252_is_read_and_named(tmp_path):
    corpus = opened(write(tmp_path / "c.csv", CLEAN.encode("cp1252")))
    assert captions_of(corpus) == RIGHT
    assert "Windows-1252" in corpus.warnings[0]


def test_gzip(tmp_path):
    packed = gzip.compress(CLEAN.encode())
    assert captions_of(opened(write(tmp_path / "c.csv.gz", packed))) == RIGHT
    with pytest.raises(InputError, match="cut short"):
        opened(write(tmp_path / "c.csv.gz", packed[:-9]))


@pytest.mark.parametrize("delimiter", "\t,")
def test_a_stray_quote_swallows_no_row(tmp_path, delimiter):
    text = 'image,caption\na.jpg,"Big sale\nb.jpg,A 12 inch"\nc.jpg,"Stop" sign\n'
    corpus = opened(write(tmp_path / "c.txt", text.replace(",", delimiter)))
    assert list(captions_of(corpus).values()) == [['"Big sale'], ['A 12 inch"'], ['"Stop" sign']]
    assert len(corpus.warnings) == (2 if delimiter == "," else 0)


@pytest.mark.parametrize("delimiter", "\t;|")
def test_captions_that_are_lists_of_tags_stay_whole(tmp_path, delimiter):
    text = "".join(f"{name}.jpg{delimiter}red, photo, coat\n" for name in "abc")
    corpus = opened(write(tmp_path / "c.txt", text))
    assert list(captions_of(corpus).values()) == [["red, photo, coat"]] * 3


def test_damaged_rows_are_named_by_line(tmp_path):
    text = 'image,caption\na.jpg,"One\nTwo"\nb.jpg,Red, white, blue\n,No image\nc.jpg\n'
    corpus = opened(write(tmp_path / "c.csv", text))
    assert captions_of(corpus) == {
        "a.jpg": ["One\nTwo"],
        "b.jpg": ["Red, white, blue"],
        "c.jpg": [],
    }
    assert [warning.split(", ")[1] for warning in corpus.warnings] == ["line 4", "line 5", "line 6"]


def test_an_unquoted_comma_never_shifts_the_licence(tmp_path):
    text = "image,caption,licence\na.jpg,Red, white,CC-BY-ND-4.0\nb.jpg,Blue,CC0\n"
    corpus = opened(write(tmp_path / "c.csv", text))
    assert captions_of(corpus) == {"b.jpg": ["Blue"]}
    assert "line 2, has more cells than columns, and is left out" in corpus.warnings[0]


def test_credit_is_read_from_any_of_an_images_rows(tmp_path):
    text = "image,caption,License,License version,Author\na.jpg,1,CC0\na.jpg,2,by-nd,2.0,Museum\n"
    (entry,) = opened(write(tmp_path / "c.csv", text)).entries()
    assert (entry.licence, entry.creator) == ("CC-BY-ND-2.0", "Museum")


@pytest.mark.parametrize("typed", ["Train", "train.", "ｔｒａｉｎ"])
def test_a_split_that_is_typed_in_two_ways_is_one(tmp_path, typed):
    rows = f"a.jpg,One,train\na.jpg,Two,{typed}\nb.jpg,Three,{typed}\nc.jpg,Four,test\n"
    path = write(tmp_path / "c.csv", f"image,caption,split\n{rows}")

    assert [entry.split for entry in opened(path).entries()] == ["train", "train", "test"]
    assert captions_of(opened(path, split="train")) == {"a.jpg": ["One", "Two"], "b.jpg": ["Three"]}


@pytest.mark.parametrize(
    ("text", "option", "setting", "captions"),
    [
        ("image,text,description\na.jpg,One,Two", "caption", "Description", ["Two"]),
        ("image,caption_en,caption_de\na.jpg,One,Eins", "caption", "caption_de,2", ["Eins", "One"]),
        ("a.jpg\tOne\tTwo", "caption", "2,3", ["One", "Two"]),
        ("small,large,caption\nb.jpg,a.jpg,One", "image", "large", ["One"]),
        ("Bild,caption\na.jpg.bin,One", "image", "bild", ["One"]),
    ],
)
def test_an_ambiguous_table_names_the_option_that_settles_it(
    tmp_path, text, option, setting, captions
):
    path = write(tmp_path / "c.csv", text)
    with pytest.raises(InputError, match=f"--{option}-column"):
        opened(path)
    (entry,) = opened(path, **{f"{option}_column": setting}).entries()
    assert entry.name.startswith("a.jpg")
    assert entry.captions == captions


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("image,caption\n", "no rows"),
        (b"\x81\x8d\x00\xff" * 9, "Save it as UTF-8"),
        (CLEAN.encode("utf-16-le"), "Save it as UTF-8"),
        ("image,caption\na.jpg," + "x" * 5_000_000, "line 2, has over"),
    ],
    ids=["empty", "header only", "binary", "unmarked UTF-16", "endless line"],
)
def test_what_cannot_be_read_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        opened(write(tmp_path / "c.csv", content))


CAPTION = st.text("ab é,;|\t\"\n'", min_size=1, max_size=12).map(lambda text: f"A{text}z")


@given(st.lists(CAPTION, min_size=1, max_size=5), st.sampled_from(",;\t|"), st.booleans())
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path, captions, delimiter, reverse):
    rows = [["image", "caption"], *([f"{at}.jpg", text] for at, text in enumerate(captions))]
    text = saved((row[::-1] if reverse else row for row in rows), delimiter=delimiter)
    corpus = opened(write(tmp_path / "c.csv", text))
    assert list(captions_of(corpus).values()) == [[caption] for caption in captions]


PIECES = ["image", "caption", "a.jpg", "http://x/y", "#1", "[", "]", "'", '"', *",;\t|\n 1é"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_text_gives_entries_or_a_message(tmp_path, text):
    try:
        assert all(entry.name for entry in opened(write(tmp_path / "c.csv", text)).entries())
    except InputError as error:
        assert "c.csv" in str(error)


def workbook(path, merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    book.save(path)
    return path


def test_a_workbook_with_notes_a_title_and_merged_cells(tmp_path):
    table = [["My photos"], [], *([None, *row] for row in ROWS)]
    corpus = opened(workbook(tmp_path / "c.XLSX", "B4:B5", Notes=[["Read me"]], Data=table))
    assert captions_of(corpus) == RIGHT
    assert ["sheet Notes" in warning for warning in corpus.warnings] == [True]


def test_sheets_named_after_splits_and_numbers_as_names(tmp_path):
    path = workbook(tmp_path / "c.xlsx", Train=ROWS, Test=[ROWS[0], [17.0, "One_x000D_"], [18, 42]])
    assert captions_of(opened(path, split="test")) == {"17": ["One"], "18": ["42"]}


@pytest.mark.parametrize(("name", "message"), [("c.xlsx", "Save it again"), ("c.xls", ".xlsx or")])
def test_a_workbook_that_cannot_be_read(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        opened(write(tmp_path / name, b"\xd0\xcf\x11\xe0"))


@pytest.mark.parametrize("title", ["", "My entities\n", "Name\n", "Name\nLabel\n"])
def test_a_plain_tables_header_is_no_title_and_no_row_that_holds_a_key(tmp_path, title):
    path = write(tmp_path / "t.csv", f"{title}name,kind\nMotown,label\n")
    rows = read_plain_table(path, ["name", "label"], Reading(CorpusSettings(path=str(path))))
    assert [row for _, row in rows] == [{"name": "Motown", "kind": "label"}]
