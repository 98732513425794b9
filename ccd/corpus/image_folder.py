"""Finds the files that a corpus names, and never one outside its folder of images."""

import os
import posixpath
import re
import stat
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice, takewhile
from pathlib import Path
from urllib.parse import unquote, unquote_plus

from ccd.core.errors import InputError, Rejection
from ccd.core.files import inside
from ccd.corpus.cells import IMAGE_SUFFIXES
from ccd.corpus.hub import contained

_MOST_SUBFOLDERS, _MOST_FOLDERS = 30, 100_000
_SAMPLE_NAMES = 100
# If a folder has this share of the photos, the rest were moved out of it on purpose.
_NEARLY_ALL = 0.9
# Captions in a folder like these have their images in a folder beside it.
_CAPTION_FOLDERS = ("annotations", "annotation", "captions", "labels", "metadata", "text")
_PADDED_NUMBER = re.compile(r"(?:coco_[a-z]+\d+_)?0*(\d+)")
# How Label Studio names a file that it serves from a folder.
_SERVED = "/data/local-files/?d="


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class ImageFolder:
    """`prefix` is the start of the corpus's names that this folder itself stands for.

    If it `is_deep`, a name may be that of a file in any folder below.
    """

    def __init__(self, root: Path, prefix: str = "", *, is_deep: bool = False) -> None:
        self.root = root
        self.prefix = prefix
        self._real_folder = lru_cache(maxsize=4096)(partial(inside, root))
        self._spellings = lru_cache(maxsize=256)(partial(_spellings_in, is_deep=is_deep))

    def find(self, name: str) -> str:
        """The file's path. Another case, Unicode form or slash will do, or no extension.

        So will a name as a URL spells it, or a number without its leading zeros.
        """
        written = name.replace("\\", "/").removeprefix(self.prefix)
        folder, slash, base = written.rpartition("/")
        with suppress(OSError, ValueError):
            real = self._real_folder(folder or slash)
            # This one call is all that the usual name costs.
            if real and stat.S_ISREG(os.lstat(path := f"{real}/{base}").st_mode):
                return path
        try:
            paths = (self._within(self._respelled(each)) for each in _other_spellings(written))
            found = self._within(self._respelled(written))
            return str(found if found.is_file() else next(filter(Path.is_file, paths), found))
        except (OSError, ValueError) as error:
            raise Rejection("missing", "no file of this name can be opened here") from error

    def has(self, name: str) -> bool:
        with suppress(Rejection):
            return os.path.isfile(self.find(name))
        return False

    def count_sure(self, names: Sequence[str]) -> int:
        """How many of these names, which have no folder, fit exactly one file."""
        if not (files := self._spellings(self.root)):
            return 0
        fits = (files.get(folded(n)) or files.get("".join(_other_spellings(n)[:1])) for n in names)
        return sum(len(found) == 1 for found in fits if found)

    def _within(self, name: str) -> Path:
        path = contained(self.root, name)
        if path is None or name[1:3] == ":/":
            raise Rejection("outside_root", f"its path, or a link on it, leads out of {self.root}")
        return path

    def _respelled(self, name: str) -> str:
        if self._within(name).is_file() or name.startswith("/"):
            return name
        spelled = "."
        for part in posixpath.normpath(name).split("/"):
            found = self._spellings(self._within(spelled)).get(folded(part), [])
            if len(found) > 1 and part not in found:
                raise Rejection("ambiguous_name", f"it could be {' or '.join(sorted(found))}")
            spelled += f"/{found[0] if len(found) == 1 else part}"
        return spelled


def _spellings_in(top: Path, is_deep: bool) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for folder, below, files in islice(os.walk(top), _MOST_FOLDERS if is_deep else 1):
        below[:] = [name for name in below if not (is_deep and name.startswith((".", "__MACOSX")))]
        start = "" if folder == str(top) else f"{Path(folder).relative_to(top).as_posix()}/"
        for name in (*below, *files):
            stem, _, suffix = (key := folded(name)).rpartition(".")
            keys = [key, stem] if suffix in IMAGE_SUFFIXES else [key]
            if stem in keys and (number := _PADDED_NUMBER.fullmatch(stem)):
                keys.append(f"#{number[1]}")
            for key in keys:
                spellings.setdefault(key, []).append(start + name)
    return spellings


def _other_spellings(name: str) -> list[str]:
    folder, slash, base = name.rpartition("/")
    # pandas writes whole numbers with a point, in a column that has a gap.
    if (number := base.removesuffix(".0")).isdecimal():
        return [f"{folder}{slash}#{number.lstrip('0') or '0'}"]
    decoded = (unquote(name), unquote_plus(name)) if "%" in name or "+" in name else ()
    return [each.replace("\\", "/") for each in decoded]


def find_images(
    names: Sequence[str], home: Path, edition: str = "", *, is_named: bool = False
) -> ImageFolder:
    """The folder in or next to `home` that has the most of these names; `home` if none has any.

    `edition` is the folder that the captions file is named after, such as val2017. Where the user
    has named `home`, nothing beside it is tried.
    """
    best, most, sample = [ImageFolder(home)], 0, names[:_SAMPLE_NAMES]
    for places in _places(home, edition) if not is_named else [[home]]:
        fits = [best_fit(sample, place) for place in places]
        if (count := max((count for count, _ in fits), default=0)) > most:
            best, most = [folder for found, folder in fits if found == count], count
        if 2 * most > len(sample):
            break
    # A catalogue spreads its photos over folders that its names leave out. Folders that repeat
    # the names, as thumbnails do, make none of them surer.
    bare = [name for name in names if "/" not in name and "\\" not in name]
    surest, root = best[0].count_sure(bare), best[0].root
    for top in (root, *(above for above in root.parents if above.is_relative_to(home))):
        deep = ImageFolder(top, is_deep=True)
        if surest < _NEARLY_ALL * len(bare) and (count := deep.count_sure(bare)) > surest:
            best, surest = [deep], count
    if len(best) > 1:
        raise InputError(
            f"Both {best[0].root} and {best[1].root} have images with this corpus's names. "
            "Choose one with --images (`images` in ccd.toml)."
        )
    return best[0]


def best_fit(names: Sequence[str], root: Path) -> tuple[int, ImageFolder]:
    """How many of the names are found under `root`, and the way to read them that does it."""
    folders = (ImageFolder(root, prefix) for prefix in _prefixes(names, root))
    return max(((sum(map(f.has, names)), f) for f in folders), key=lambda fit: fit[0])


def _places(home: Path, edition: str) -> Iterator[list[Path]]:
    """Folders to try, the likelier first. Those of one list are equally likely."""
    yield [home]
    parent = home.resolve().parent
    is_beside = home.resolve().name.lower().endswith(_CAPTION_FOLDERS)
    likely = [(top, name) for top in (home, parent) for name in (edition, f"images/{edition}")]
    likely = [*(likely if edition else []), (home, "images")]
    for top, name in [*likely, *([(parent, "images"), (parent, ".")] if is_beside else [])]:
        # A link could lead anywhere, so only the user may name one.
        if (top / name).is_dir() and inside(top, name):
            yield [top / name]
    yield (children := _subfolders(home))
    yield [below for child in children for below in _subfolders(child)][:_MOST_SUBFOLDERS]
    if is_beside:
        yield _subfolders(parent)


def _subfolders(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as found:
        visible = (item for item in found if not item.name.startswith((".", "__MACOSX")))
        folders = (Path(item.path) for item in visible if item.is_dir(follow_symlinks=False))
        return sorted(islice(folders, _MOST_SUBFOLDERS))
    return []


def _prefixes(names: Sequence[str], place: Path) -> Iterator[str]:
    """Names may start with the images' folder as it was called elsewhere, such as C:/photos/."""
    yield ""
    folders = [name.replace("\\", "/").split("/")[:-1] for name in names]
    levels = zip(*folders, strict=False)
    shared = [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]
    if ".." not in shared:
        for depth in range(1, len(shared) + 1):
            yield "/".join(shared[:depth]) + "/"
    if names and names[0].startswith(_SERVED):
        yield _SERVED
    if not shared and [place.name] in folders:
        yield f"{place.name}/"
