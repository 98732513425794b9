"""Decides which columns, keys or JMESPath expressions hold the image and its captions."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import jmespath

from ccd.core.errors import InputError
from ccd.core.settings import CorpusSettings
from ccd.corpus.cells import (
    answerer_in,
    captions_in,
    images_in,
    is_url,
    looks_like_image,
    parsed,
    text_of,
)

# In each list, an earlier name is preferred.
IMAGE_NAMES = (
    *("file_name", "filename", "image", "image_name", "image_path", "image_file", "filepath"),
    *("file_path", "img", "img_path", "path", "file", "photo", "picture", "image_url", "img_url"),
    *("photo_url", "url", "link", "image_id", "image_src", "images"),
)
DETAILS = {
    "split": ("split",),
    "licence": (
        *("licence_url", "license_url", "licence", "license", "licence_name", "license_name"),
        *("licence_id", "license_id", "spdx", "rights"),
    ),
    "licence_version": ("licence_version", "license_version"),
    "creator": ("creator", "author", "photographer", "artist"),
    "title": ("title",),
    "source_url": ("source_url", "foreign_landing_url", "flickr_url", "url", "image_url"),
    "aspect": ("contrastive_aspect",),
    "twin_of": ("ori_image",),
    "origin": ("origin",),
    "verification": ("verification",),
}
# WIT describes an image in up to three ways, of which the first that is filled in is taken.
_WIT = tuple(f"caption_{kind}_description" for kind in ("reference", "attribution", "alt_text"))
_WIT_ON_KAGGLE = "caption_title_and_reference_description"
_CAPTION_FAMILY = re.compile(
    r"(?:image_)?(caption|text|sentence|comment|description|alt_text|raw|txt)s?(?:_?\d+)?"
)
_NOT_TEXT = re.compile(r"(^|_)(ids?|number|no|count|index|length|lang|language)($|_)")
_NOT_TRUE = re.compile(r"option|choice|candidate|neg|false|wrong|foil|distract|incorrect|reject")
_ANSWER = re.compile(r"(.*_)?(answer|correct|gt|gold|truth|label)s?(_(i[nd]\w*|caption))?")
_ANSWERED = re.compile(r"\[\?|assistant|caption")
_ONE_OF_SEVERAL = re.compile(r"(image|img|photo)_?(\d+|a|b|left|right)(_id)?")
_PICTURE = re.compile(r"image|img|download|src|content|media|original|file")
_NOT_THE_PICTURE = re.compile(r"page|landing|profile|avatar|user|author|licen|html")
_PICTURE_LINK = re.compile(r"(?!.*/File:).*[.=](jpe?g|png|webp|gif|tiff?|avif)([?&#/:].*)?", re.I)
# What is left of a name without these tells a row's images apart, and their captions.
_COMMON_WORDS = re.compile(r"(image|img|photo|file|name|path|url|id|caption|text|sentence)s?|_")


@lru_cache(maxsize=4096, typed=True)
def plain_name(cell: object) -> str:
    """A column's name, whatever its case, spaces and punctuation."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text_of(cell))
    return re.sub(r"[\W_]+", "_", spaced.casefold()).strip("_")


def caption_family(name: str) -> str | None:
    """What `caption`, `captions` and `caption_2` have in common."""
    found = _CAPTION_FAMILY.fullmatch(name)
    return found[1] if found else None


class Columns(NamedTuple):
    """Each is a `plain_name`, or an expression."""

    image: str
    captions: tuple[str, ...]
    # Later rows of JSON may have more keys of this family than the sample had.
    family: str | None = None
    # Why there are no caption columns.
    lacks_captions: str | None = None

    @property
    def takes_first_caption(self) -> bool:
        return self.captions == _WIT

    def holds_captions(self, name: str) -> bool:
        return name in self.captions or bool(self.family and caption_family(name) == self.family)

    def __str__(self) -> str:
        captions = (" or " if self.takes_first_caption else ", ").join(self.captions)
        return f"image: {self.image}; captions: {captions or 'none'}"


def columns_in(asked: str, names: Collection[str]) -> tuple[str, ...]:
    """What an option's text stands for. A column's own name comes before any other reading."""
    if plain_name(asked) in names:
        return (plain_name(asked),)
    if is_expression(asked):
        return (asked,)
    if "," in asked:
        return tuple(name for part in asked.split(",") for name in columns_in(part, names))
    is_number = (name := plain_name(asked)).isdecimal() and 0 < int(name) <= len(names)
    return (list(names)[int(name) - 1] if is_number else name,)


class FirstRows:
    """Chooses the columns."""

    def __init__(
        self, rows: Sequence[dict[Any, Any]], origin: object, warn: Callable[[str], None]
    ) -> None:
        if not any(rows):
            raise InputError(f"{origin} lists no images.")
        self._rows, self._origin, self._warn = rows, origin, warn
        self._values: dict[str, list[object]] = {}
        for row in rows:
            for key, value in row.items():
                self._values.setdefault(plain_name(key), []).append(value)

    def columns(self, source: CorpusSettings, embedded: Sequence[str] = ()) -> Columns:
        """`embedded` are the columns that the format itself says hold images."""
        if source.image_column:
            image = self._named(source.image_column, "--image-column")[0]
        elif len(embedded) > 1 and "image" not in embedded:
            raise self._refusal("has several columns of images", "--image-column", embedded)
        else:
            image = "image" if "image" in embedded else (embedded or [self._image_column()])[0]
        if source.caption_column:
            columns = Columns(image, self._named(source.caption_column, "--caption-column"))
        else:
            columns = self._true_of_the_image(self._caption_columns(image))
        cells = [cell for name in columns.captions for cell in self._values.get(name, ())]
        if any(cells) and all(_captions(cell) is None for cell in cells if cell):
            problem = f"has no plain text in {', '.join(columns.captions)}"
            lacks = str(self._refusal(problem, "--caption-column", list(self._values)))
            return columns._replace(lacks_captions=lacks)
        return columns

    def _named(self, text: str, option: str) -> tuple[str, ...]:
        for name in (names := columns_in(text, self._values)):
            if name not in self._values and not any(found_by(name, row) for row in self._rows):
                shown = text.strip() if len(names) == 1 or "[" in text else name
                raise self._refusal(f"has no column '{shown}'", option, list(self._values))
        return names

    def _refusal(
        self, problem: str, option: str, names: Sequence[str], more: str = ""
    ) -> InputError:
        setting = option.removeprefix("--").replace("-", "_")
        return InputError(
            f"{self._origin} {problem}. Choose with {option} (`{setting}` in ccd.toml) from: "
            f"{', '.join(names[:30])}.{more or suggestion(option, self._rows)}"
        )

    def _mostly(self, name: str, fits: Callable[[str], object]) -> bool:
        cells = [c for c in self._values[name] if isinstance(c, str) or _PICTURE.search(name)]
        images = [image for cell in cells for image in images_in(cell)]
        return 2 * sum(bool(data or fits(text)) for text, data in images) > len(images)

    def _image_columns(self) -> list[str]:
        details = {name for names in DETAILS.values() for name in names} - set(IMAGE_NAMES)
        return [n for n in self._values if n not in details and self._mostly(n, looks_like_image)]

    def _image_column(self) -> str:
        known, fitting = [n for n in IMAGE_NAMES if n in self._values], self._image_columns()
        # A file that is already here is preferred to its link, and that to its web page.
        local = [n for n in fitting if not any(is_url(text_of(v)) for v in self._values[n])]
        if not local:
            direct = [n for n in fitting if self._mostly(n, _PICTURE_LINK.fullmatch)]
            named = [n for n in fitting if _PICTURE.search(n) or n in direct]
            named = [n for n in named if not _NOT_THE_PICTURE.search(n)]
            if fitting and not named:
                self._warn(f"{self._origin} may link web pages, not images, in {fitting[0]}.")
            fitting = [n for n in named if "thumb" not in n] or fitting
        fitting = local or fitting
        if best := [name for name in known if name in fitting]:
            return best[0]
        if len(fitting) > 1:
            raise self._refusal("has several columns that name images", "--image-column", fitting)
        if fitting or known or "1" in self._values:
            return (fitting or known or ["1"])[0]
        raise self._refusal("has no column that names images", "--image-column", [*self._values])

    def _caption_columns(self, image: str) -> Columns:
        others = [name for name in self._values if name != image]
        if set(_WIT) <= set(others):
            return Columns(image, _WIT)
        if _WIT_ON_KAGGLE in others:
            return Columns(image, (_WIT_ON_KAGGLE,))
        families = {family for name in others if (family := caption_family(name))}
        if "caption" in families or len(families) == 1:
            family = "caption" if "caption" in families else families.pop()
            return Columns(image, tuple(n for n in others if caption_family(n) == family), family)
        likely = (
            [name for name in others if caption_family(name)]
            or [name for name in others if "caption" in name and not _NOT_TEXT.search(name)]
            # The columns of a table without a header are numbered.
            or [n for n in others if n.isdecimal() and any(map(_has_words, self._values[n]))]
            # OpenCLIP's lists.
            or (["title"] if (image, others) == ("filepath", ["title"]) else [])
        )
        if len(likely) > 1:
            problem = "has several columns that may hold captions"
            raise self._refusal(problem, "--caption-column", likely, " Put commas between several.")
        if likely:
            return Columns(image, (likely[0],))
        lacks = self._refusal("has no column of captions", "--caption-column", others)
        bare = f"{self._origin} has no column of captions. Name the file that has them."
        return Columns(image, (), lacks_captions=str(lacks) if others else bare)

    def _true_of_the_image(self, columns: Columns) -> Columns:
        """A benchmark's rows hold false text too: another image's, or a question's options."""
        image, chosen = columns.image, columns.captions
        texts = [t for name in chosen for t in _captions(self._values[name][0]) or ()]
        images = [*self._image_columns(), *filter(_ONE_OF_SEVERAL.fullmatch, self._values)]
        rivals = set(map(_tag, images)) - {_tag(image)}
        theirs = [name for name in chosen if _tag(name) in rivals]
        own = [n for n in self._values if _tag(n) == _tag(image)]
        own = [name for name in own if caption_family(name) or "caption" in name]
        if theirs and own and set(chosen) <= {*own, *theirs}:
            return Columns(image, tuple(own))
        doubt = ""
        if len(texts) > 1 and (theirs or (_tag(image) and len(texts) == len(rivals) + 1)):
            doubt = "a row has several images"
        elif chosen and _NOT_TRUE.search(chosen[0]) and columns.captions != _WIT:
            doubt = f"it is called {chosen[0]}"
        for name in filter(_ANSWER.fullmatch, self._values if texts and not doubt else ()):
            if _point_at(self._values[name], texts):
                # Many sets number their classes in a `label`.
                if len(texts) > 1 and ("label" not in name or type(self._values[name][0]) is list):
                    doubt = f"{name} seems to say which is right"
                else:
                    self._warn(
                        f"{self._origin}: every caption is taken as true, whatever {name} says. If "
                        "some are false, choose the others with --caption-column and JMESPath."
                    )
        if not doubt:
            return columns
        problem = f"may have text in {', '.join(chosen)} that is false of the image, since {doubt}"
        more = f" An expression such as '{chosen[0]}[0]' takes one item of a list."
        lacks = self._refusal(problem, "--caption-column", list(self._values), more)
        return Columns(image, (), lacks_captions=str(lacks))


def _tag(name: str) -> str:
    return _COMMON_WORDS.sub("", name)


def _point_at(answers: list[object], options: list[str]) -> bool:
    """Whether each could be an option's number or letter, or a yes or no; or one is an option."""
    marks = {*map(str, range(max(2, len(options) + (len(options) > 1)))), "true", "false"}
    marks |= set("abcdefgh"[: len(options)])
    said = [text_of(mark) for each in answers for mark in (each if type(each) is list else [each])]
    is_quoted = len(options) > 1 and text_of(answers[0]) in options
    return is_quoted or (any(said) and {mark.lower() for mark in said if mark} <= marks)


def _captions(value: object) -> list[str] | None:
    with suppress(ValueError):
        return captions_in(value)
    return None


def _fit_for_captions(path: str, text: str) -> int:
    """How much it is like a sentence, also in scripts that have no spaces. An answer is best."""
    spaces = sum(c == " " or c > "\u0dff" for c in text) * _has_words(text)
    return 0 if _NOT_TRUE.search(path) else spaces * (100 if _ANSWERED.search(path) else 1)


def _has_words(value: object) -> bool:
    return any(map(str.isalpha, text_of(value))) and not looks_like_image(value)


def is_expression(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return bool(re.search(r"[.\[(|]", text) and jmespath.compile(text))
    return False


def found_by(expression: str, row: dict[Any, Any]) -> object:
    # A function can meet the wrong type in one row.
    with suppress(ValueError, TypeError):
        return jmespath.search(expression, {key: parsed(cell) for key, cell in row.items()})
    return None


def suggestion(option: str, rows: Sequence[dict[Any, Any]]) -> str:
    """A sentence with the expression for the nested values that fit best, if there are any."""
    scores, is_image = Counter[str](), option == "--image-column"
    for row in rows[:20]:
        for path, value in _leaves(row, ""):
            if re.search(r"[.\[]", re.sub('".*?"', "", path[1:])):
                fit = looks_like_image(value) if is_image else _fit_for_captions(path, value)
                scores[path[1:]] += fit
    for path, _ in (+scores).most_common(1):
        quoted = f"'{path}'" if '"' in path else f'"{path}"'
        return f" It also takes a JMESPath expression, such as {option} {quoted}."
    return ""


def _leaves(value: object, path: str) -> Iterator[tuple[str, str]]:
    value = parsed(value)
    if len(path) > 200:
        return
    if isinstance(value, dict):
        for key, inner in value.items():
            is_plain = re.fullmatch(r"[A-Za-z_]\w*", str(key), re.ASCII)
            yield from _leaves(inner, f"{path}.{key if is_plain else json.dumps(str(key))}")
    elif isinstance(value, list):
        for item in value[:20]:
            key = answerer_in(item)
            yield from _leaves(item, path + (f"[?{key}=='{item[key]}']" if key else "[]"))
    elif isinstance(value, str):
        yield path, value
