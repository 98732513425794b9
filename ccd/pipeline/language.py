"""Warns of a corpus whose language the rules of the `cpu` profile cannot edit."""

from itertools import islice

from ccd.backends.rules.language.english import is_english
from ccd.corpus.entries import Corpus
from ccd.pipeline.settings import TwinSettings

_SAMPLE = 200
# Titles that are mostly names pass for foreign now and then.
_WARNED_FROM = 0.3


def language_warnings(corpus: Corpus, settings: TwinSettings | None = None) -> list[str]:
    chosen = (settings.backends.proposer, settings.backends.captioner) if settings else ("rules",)
    if {"grounded", "rules"}.isdisjoint(chosen):
        return []
    captioned = [entry for entry in islice(corpus.entries(), _SAMPLE) if entry.captions]
    foreign = [entry for entry in captioned if not is_english(entry.captions)]
    if not foreign or len(foreign) < _WARNED_FROM * len(captioned):
        return []
    return [
        f"The captions of {len(foreign)} of the first {len(captioned)} photos do not seem to be "
        f"English, such as those of {foreign[0].name}. The cpu profile edits only English "
        "captions, so it makes no twins for these. Use `--profile hosted` or `--profile gpu`, "
        "whose model reads other languages."
    ]
