"""A caption as a list of words, with just enough parsing to find its noun phrases."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ccd.backends.rules.language import words

_TOKEN = re.compile(r"\w+(?:(?:['’/&-]|(?<=\d)[.:,](?=\d))\w+)*|[^\w\s]")


class Uncaptionable(Exception):
    """The rules cannot edit a caption and be sure that it stays true."""


@dataclass(frozen=True)
class Mention:
    """Positions in a sentence: modifiers from `start`, the noun from `head`, up to `end`."""

    noun: str
    start: int
    head: int
    end: int


class Sentence:
    def __init__(self, caption: str) -> None:
        text = " ".join(caption.split()).rstrip(" .!,;")
        if text.isupper():
            text = text.lower()
        matches = list(_TOKEN.finditer(text))
        self.tokens = [match[0] for match in matches]
        self._gaps = [" " if text[: match.start()].endswith(" ") else "" for match in matches]

    def __len__(self) -> int:
        return len(self.tokens)

    def __str__(self) -> str:
        text = "".join(gap + token for gap, token in zip(self._gaps, self.tokens, strict=True))
        return re.sub(r" ([,.;])", r"\1", text).strip()

    def word(self, position: int) -> str:
        """The lower-case token there, or nothing beyond either end."""
        return self.tokens[position].lower() if 0 <= position < len(self.tokens) else ""

    def words(self, start: int = 0, end: int | None = None) -> list[str]:
        return [token.lower() for token in self.tokens[start:end]]

    def insert_aside(self, position: int, new: Sequence[str]) -> None:
        self.replace(position, position, [",", *new, *[","] * (position < len(self))])

    def replace(self, start: int, end: int, new: Sequence[str]) -> None:
        """Put new words in place of a span, and mend the article before them."""
        if end == 0 and new and self.tokens and self.tokens[0] == self.word(0).capitalize():
            is_name = self.word(0).partition("-")[0] in words.ALWAYS_CAPITALISED
            self.tokens[0] = self.tokens[0] if is_name else self.word(0)
        self.tokens[start:end] = new
        self._gaps[start:end] = [" "] * len(new)
        following = start + len(new)
        if self.word(following)[:1].isalnum():
            self._gaps[following] = " "
        if self.word(start - 1) in words.ARTICLES and self.word(start):
            article = words.article_for(self.word(start))
            self.tokens[start - 1] = (
                article.title() if self.tokens[start - 1].istitle() else article
            )

    def is_content(self, position: int) -> bool:
        """Whether the token could be a noun or an adjective inside a noun phrase."""
        word = self.word(position)
        if not word[:1].isalpha():
            return False
        if word in words.FUNCTION_WORDS:
            # "a can", "a swing" and "a stand" are nouns after all.
            return word in words.VERBS - words.BE and self.word(position - 1) in words.ARTICLES
        if self._is_participle(word):
            return self.word(position - 1) in words.DETERMINERS | words.BEFORE_COLOUR
        return not word.endswith("ly") or word in words.NOT_ADVERBS

    @staticmethod
    def _is_participle(word: str) -> bool:
        return word.endswith(("ing", "ed")) and not (
            word in words.NOUNS_IN_ING_OR_ED or word in words.COLOURS or word in words.COLOURED
        )

    def noun_phrases(self) -> list[Mention]:
        return [
            self.mention(self.word(last), last, last + 1)
            for last in range(len(self))
            if self.is_content(last)
            and not self.is_content(last + 1)
            and self.word(last) not in words.COLOURS | words.BEFORE_COLOUR | words.COLOURED
        ]

    def mentions(self, nouns: Iterable[str]) -> list[Mention]:
        """Where one of the nouns heads a phrase: "a bus", but not "a bus stop" or "a hot dog"."""
        wanted = set(nouns)
        found = []
        for end in range(1, len(self) + 1):
            pair = " ".join(self.words(max(0, end - 2), end))
            if " " in pair and pair in wanted:
                found.append(self.mention(pair, end - 2, end))
            elif self.word(end - 1) in wanted and not (" " in pair and words.kinds_named(pair)):
                found.append(self.mention(self.word(end - 1), end - 1, end))
        return [mention for mention in found if self.is_head(mention)]

    def is_head(self, mention: Mention) -> bool:
        """What follows is no noun, or cannot agree as one: "a dog leaps", "two dogs leap"."""
        following, before = self.word(mention.end), self.word(mention.start - 1)
        if not self.is_content(mention.end):
            return True
        if words.is_plural(mention.noun):
            return not words.is_plural(following)
        opens = mention.start == 0 or (mention.start == 1 and before == "the")
        is_actor = opens and any(kind.living for kind in words.kinds_named(mention.noun))
        return words.is_plural(following) and (before in (*words.ARTICLES, "one") or is_actor)

    def starts_predicate(self, position: int) -> bool:
        """Whether a verb stands there, given that a whole noun phrase comes before it."""
        word = self.word(position)
        is_other = word in words.FUNCTION_WORDS - words.VERBS or word in ("wearing", "dressed")
        return word[:1].isalpha() and not is_other

    def ends_subject(self, position: int) -> bool:
        """Whether a verb stands there, or nothing."""
        return position == len(self) or self.starts_predicate(position)

    def mention(self, noun: str, head: int, end: int) -> Mention:
        start = head
        adjectives = words.COLOURS | words.BEFORE_COLOUR
        while True:
            before = self.word(start - 1)
            joins = before in ("and", ",") and self.word(start - 2) in adjectives
            if not (self.is_content(start - 1) or (joins and start < head)):
                return Mention(noun, start, head, end)
            start -= 1
