"""Reads a user's text, TOML or JSON however it was saved, and writes CSV for spreadsheets."""

import codecs
import csv
import gzip
import io
import json
import re
import tomllib
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any, TextIO

from ccd.core.errors import InputError

MAX_TEXT_BYTES = 2**30
MAX_LINE_CHARACTERS = 2**22
JSON_LINES = (".jsonl", ".ndjson", ".jsonlines", ".jl", ".ldjson")
LFS_POINTER = b"version https://git-lfs."
NOT_PULLED = "is only a Git LFS pointer, which `git lfs pull` replaces with the file"
# A larger file is read a line at a time, so nothing can be learnt from the whole of it.
_STREAM_ABOVE_BYTES = 64 * 2**20
# Space, and the fences of text that was copied from a page or a chat.
_AROUND_JSON = re.compile(r"(?:\s+|```\w*)*")
_JSON = json.JSONDecoder()

_EMPTY = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_OTHER_ENCODING = "Save it as UTF-8, or name a corpus's encoding with --encoding, such as gbk."

Warn = Callable[[str], None]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def decode_text(
    data: bytes, origin: object, warn: Warn | None = None, encoding: str | None = None
) -> str:
    """Unicode if it is, else `encoding` or Windows-1252. Lines end in "\\n"."""
    from bs4 import UnicodeDammit

    # The library takes an empty file for a failure.
    if data in _EMPTY:
        return ""
    # A folder can mix old files with new, but UTF-16 and ISO-2022 can pass for ASCII.
    tried = [encoding] if encoding and data.isascii() else ["utf-8", encoding or "cp1252"]
    found = UnicodeDammit(data, user_encodings=tried)
    text = found.unicode_markup or ""
    used = "" if found.contains_replacement_characters else str(found.original_encoding)
    if not (used.startswith("utf-") or used == (encoding or "cp1252")) or "\0" in text[:4]:
        named = encoding or "UTF-8, UTF-16 or Windows-1252"
        raise InputError(f"{origin} is not {named} text. {_OTHER_ENCODING}")
    if warn and not encoding and used == "cp1252":
        warn(f"{origin} is not Unicode, and was read as Windows-1252. {_OTHER_ENCODING}")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def encoding_named(name: str) -> str:
    """Python's name for it."""
    try:
        b"1234".decode(name, "ignore")
    except (LookupError, ValueError):
        raise ValueError(f"'{name}' is not an encoding, as gbk, shift_jis or cp1251 is") from None
    return codecs.lookup(name).name


def read_text(path: Path, warn: Warn | None = None, encoding: str | None = None) -> str:
    with _opened(path) as file:
        # Measured first, so that a refusal costs no memory.
        if file.seek(MAX_TEXT_BYTES) and file.read(1):
            raise InputError(
                f"{path} holds over {MAX_TEXT_BYTES // 2**30} GiB of text. Split it, or save it "
                "as JSONL or CSV."
            )
        file.seek(0)
        return decode_text(file.read(), path, warn, encoding)


def read_lines(
    path: Path, warn: Warn | None = None, encoding: str | None = None
) -> Iterator[tuple[int, str]]:
    """Each line with its number and without its end. A large or gzipped file gets no guess."""
    with _opened(path) as file:
        if not _is_streamed(path):
            whole = decode_text(file.read(), path, warn, encoding)
            file, encoding = io.BytesIO(whole.encode(errors="replace")), None
        text, number = io.TextIOWrapper(file, encoding=encoding or "utf-8-sig"), 0
        try:
            while line := text.readline(MAX_LINE_CHARACTERS + 1):
                number += 1
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{path}, line {number}, has over {MAX_LINE_CHARACTERS:,} characters. "
                        "Give each image or caption a line of its own."
                    )
                yield number, line.removesuffix("\n")
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {encoding or 'UTF-8'} after line {number}. {_OTHER_ENCODING}"
            ) from error


def plain_suffix(path: Path) -> str:
    """The extension in lower case, whether or not the file is gzipped."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def start_of(path: Path) -> bytes:
    with _opened(path) as file:
        start = file.read(512)
    if start.startswith(LFS_POINTER):
        raise InputError(f"{path} {NOT_PULLED}.")
    return start


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _is_streamed(path: Path) -> bool:
    return _is_gzip(path) or (path.is_file() and path.stat().st_size > _STREAM_ABOVE_BYTES)


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    opener: Callable[[Path, str], Any] = gzip.open if _is_gzip(path) else open
    try:
        with opener(path, "rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is cut short or is not gzip. Fetch it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, a path with "
            "backslashes needs single ones, and spaces must be plain spaces."
        ) from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a settings file.") from error


def read_json_values(
    path: Path, warn: Warn | None = None, encoding: str | None = None
) -> Iterator[tuple[int, Any]]:
    """Each value with its line: one in JSON and several in JSONL, under either extension."""
    values: Iterator[tuple[int, Any]]
    if plain_suffix(path) in JSON_LINES and _is_streamed(path):
        lines = read_lines(path, warn, encoding)
        values = (value for number, line in lines for value in json_values(line, path, number))
    else:
        values = json_values(read_text(path, warn, encoding), path)
    if not (first := next(values, None)):
        raise InputError(f"{path} is empty.")
    return chain([first], values)


def json_values(text: str, origin: object, line: int = 1) -> Iterator[tuple[int, Any]]:
    start = end = 0
    while (gap := _AROUND_JSON.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            value, end = _JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            found = line + text.count("\n", start, error.pos)
            # In JSONL, a line that is cut short is noticed only on the next.
            raise InputError(
                f"{origin}, line {line if end else found}, is not valid JSON: {error.msg} at line "
                f"{found}, column {error.colno}. JSON allows no comments and no comma after the "
                "last item."
            ) from error
        except (RecursionError, ValueError) as error:
            raise InputError(
                f"{origin}, from line {line}, is nested too deeply or holds a vast number. "
                "Keep only the images and their captions."
            ) from error
        yield line, value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A spreadsheet opens every cell as text, never as a formula."""
    # Without the byte-order mark, Excel misreads names outside ASCII.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        print_csv(file, header, rows)


def print_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file)
    writer.writerow(map(_as_text, header))
    writer.writerows(map(_as_text, row) for row in rows)


def as_typed(cell: str) -> str:
    """The text of a cell that we wrote, without the mark that kept it from being a formula."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
