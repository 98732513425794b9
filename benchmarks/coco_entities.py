"""Writes an entity table of common objects, whose images are the corpus's own photos.

python -m benchmarks.coco_entities CORPUS TABLE.csv

A photo is a candidate for each object that two of its captions name, so real leaks occur.
"""

import re
import sys
from pathlib import Path

from ccd.pipeline.corpus.reader import open_corpus
from ccd.pipeline.corpus.settings import CorpusSettings
from ccd.pipeline.resources import DATA
from ccd.pipeline.spreadsheets import write_csv
from ccd.pipeline.text_files import read_toml


def write_table(corpus: Path, table: Path) -> None:
    entries = list(open_corpus(CorpusSettings(path=str(corpus)), Path.cwd()).entries())
    objects, rows = read_toml(DATA / "objects.toml"), []
    # No one photo stands for a man, a girl and a skier.
    del objects["person"]
    for name, known in objects.items():
        named = re.compile(rf"\b({'|'.join([name, *known['nouns']])})(e?s)?\b", re.IGNORECASE)
        category = "animal" if known.get("living") else "object"
        rows += [
            (name, "|".join(known["nouns"]), category, entry.name)
            for entry in entries
            if sum(bool(named.search(caption)) for caption in entry.captions) >= 2
        ]
    write_csv(table, ("entity", "aliases", "category", "image"), rows)


if __name__ == "__main__":
    write_table(*map(Path, sys.argv[1:]))
