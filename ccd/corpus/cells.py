"""Makes sense of single values: names, links, captions and splits."""

import ast
import json
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

IMAGE_SUFFIXES = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "png", "webp", "gif", "tif", "tiff", "bmp", "avif"}
    | {"heic", "heif", "mpo", "ppm", "pgm", "jp2"}
)
# Flickr's token files add "#" and the caption's number to a name.
_FILE_NAME = rf"[^\t|;]*\.({'|'.join(IMAGE_SUFFIXES)})(\.\d+)?(#\w+)*"
_NAME = re.compile(rf"https?://\S+|{_FILE_NAME}", re.IGNORECASE)
_BEFORE_LINK = re.compile(r"(?<![\s,;|])[\s,;|]++(?=https?://)")
_BETWEEN_NAMES = re.compile(r"[,;|\n]\s*")
_LOGIN = re.compile(r"(?<=://)[^/?#]*@")
_SECRET_VALUE = re.compile(
    r"([?&;#](?:[\w.-]*(?:token|secret|signature|password|credential|key|keyid|key-pair-id)"
    r"|sig|auth|authorization|pwd|pass|jwt|hmac|policy)=)[^&#]*",
    re.IGNORECASE,
)
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f\ufeff\u200b]")
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")
_QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")
_QUOTED_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED.pattern})[,\s]*)*\]")
_STRUCTURE = re.compile(r"""\s*(?:array\(|```\w*\s*)?(?:[\[({]\s*|b)+['"\]}]""")
# The start of one that has been cut short.
_BROKEN = re.compile(rf"""[\s\[]*[\[{{]\s*(?:{_QUOTED.pattern})\s*(?::|,\s*['"])""")
_ARRAY = re.compile(r"array\((\[.*?\])(?:,\s*dtype=[^)]*)?\)", re.DOTALL)
_FOUR_NUMBERS = re.compile(r"\d(?:[ ,\t]+-?\d[\d.e-]*){3}")
_WORD = re.compile(r"(?<![\d.])[^\W\d]+")
_KEYS_OF_IMAGE = ("path", "file_name", "filename", "url", "src")
_SPEAKERS, _ANSWERERS = ("from", "role"), ("gpt", "assistant", "model")
_FAULTS = "rejected|precanned|canned|spam|foil|deleted|flagged|cancelled|wrong|incorrect|invalid"
_KEYS_OF_TEXT = ("raw", "caption", "text", "sentence")
_SPLIT_WORD = re.compile(r"(?<![a-z])(train|validation|valid|val|dev|test)(?:images)?(?![a-z])")
_SAME_SPLIT = dict.fromkeys(("validation", "valid", "dev"), "val")


def is_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def without_secrets(url: str) -> str:
    """Drops a login, and the value of each query parameter that is named like a secret."""
    if "@" in url:
        url = _LOGIN.sub("", url, count=1)
    return _SECRET_VALUE.sub(r"\1REDACTED", url) if "=" in url else url


def looks_like_image(value: object) -> bool:
    """Whether a value is the file name of an image or a link, or a few of them."""
    return isinstance(value, str) and bool(_NAME.fullmatch(names_in(value.strip())[0]))


def names_in(text: str) -> list[str]:
    """A shop lists a product's photos in one cell. A link may have commas of its own."""
    between = _BEFORE_LINK if is_url(text) else _BETWEEN_NAMES
    parts = [part.strip() for part in between.split(text) if part]
    return parts if len(parts) > 1 and all(map(_NAME.fullmatch, parts)) else [text]


def text_of(value: object) -> str:
    """A value as text, without what cannot be seen. Lists and objects give none."""
    if isinstance(value, str):
        if not value.isprintable():
            value = _HALF_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", _INVISIBLE.sub("", value))
        return value.strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    # pandas writes NaN, which does not equal itself, for an empty cell.
    if value is None or isinstance(value, list | dict | bytes) or value != value:
        return ""
    return str(value)


def caption_of(value: object) -> str:
    text = text_of(value)
    return text if text.isascii() else unicodedata.normalize("NFC", text.replace("\xa0", " "))


def images_in(value: object) -> list[tuple[str, object]]:
    """The name and any bytes of each image in a cell, which may hold a list or an object."""
    value = parsed(value)
    if isinstance(value, str):
        return [(name, None)] if (name := text_of(value)) else []
    if isinstance(value, list):
        return [image for item in value for image in images_in(item)]
    item = value if isinstance(value, dict) else {"path": value}
    name = next(filter(None, (text_of(item.get(key)) for key in _KEYS_OF_IMAGE)), "")
    return [(name, item.get("bytes"))] if name else []


def captions_in(value: object) -> list[str]:
    """Raises `ValueError` for a value that is neither a caption nor a list of them."""
    # Nearly every cell is one plain caption, and there can be millions.
    if isinstance(value, str) and not (_STRUCTURE.match(value) or is_boxes(value)):
        return [caption] if (caption := caption_of(value)) else []
    value = parsed(value)
    items = value if isinstance(value, list) else [value]
    captions = []
    for item in list(filter(answerer_in, items)) or items:
        if isinstance(item, dict):
            text = next((item[key] for key in _KEYS_OF_TEXT if key in item), b"")
            if not flag(item):
                captions += captions_in(text)
        elif isinstance(item, list | bytes | bool) or is_boxes(item):
            raise ValueError("not text")
        elif caption := caption_of(item):
            captions.append(caption)
    return captions


def parsed(value: object) -> Any:
    """The list or object that JSON, Python or NumPy wrote into a cell; or else the cell."""
    if not (isinstance(value, str) and _STRUCTURE.match(value)):
        return value
    # A model's reply may keep its fence.
    with suppress(ValueError, RecursionError):
        return json.loads(re.sub(r"\A\s*```\w*|```\s*\Z", "", value))
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # NumPy puts no commas between the items.
        if _QUOTED_LIST.fullmatch(text := _ARRAY.sub(r"\1", value.strip())):
            return [ast.literal_eval(item) for item in _QUOTED.findall(text)]
        if not isinstance(found := ast.literal_eval(text), str):
            found = found.decode() if isinstance(found, bytes) else found
            return list(found) if isinstance(found, tuple) else {} if type(found) is set else found
    return {} if _BROKEN.match(value) else value


def is_boxes(text: object) -> bool:
    """A detector's labels: runs of numbers, with hardly a word among them."""
    if not (isinstance(text, str) and _FOUR_NUMBERS.search(text)):
        return False
    return 5 * len(_WORD.findall(text)) <= len(re.split(r"[\s,]+", text.strip()))


def answerer_in(turn: object) -> str | None:
    """The key that marks a turn of a conversation as the answer."""
    fields = turn if isinstance(turn, dict) else {}
    return next((key for key in _SPEAKERS if fields.get(key) in _ANSWERERS), None)


def flag(fields: dict[str, Any]) -> str | None:
    """The field that marks a caption as not to be used."""
    said = {k: text_of(v).lower().removesuffix(".0") for k, v in fields.items() if flagging(k)}
    return next((key for key in said if said[key] in flagging(key)), None)


@lru_cache(maxsize=1024)
def flagging(key: object) -> tuple[str, ...]:
    """The values by which a field of this name would."""
    name = re.sub(r"[\W_]|caption", "", str(key).lower())
    if re.fullmatch(f"(is|was)?({_FAULTS})|is(negative|false)", name):
        return ("true", "1", "yes", "y")
    if re.fullmatch("(is)?(accepted|approved|correct)|is(true|match)", name):
        return ("false", "0", "no", "n")
    return tuple(_FAULTS.split("|")) * name.endswith(("status", "verdict", "decision"))


def split_in_name(name: str) -> str | None:
    """The split that a file, folder or sheet is named after, if it is only one."""
    words = set(_SPLIT_WORD.findall(name.lower()))
    return words.pop() if len(words) == 1 else None


def folded_split(split: str) -> str:
    return unicodedata.normalize("NFKC", split).casefold().rstrip(".")


def usual_split(split: str | None) -> str:
    name = folded_split(split or "")
    return _SAME_SPLIT.get(name, name)


def split_listed_in(file: Path) -> str | None:
    named = re.fullmatch(r"(?:.*\.(\w+)images|([a-z]+))\.txt", file.name.lower())
    return split_in_name(named[1] or named[2]) if named else None
