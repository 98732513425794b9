"""Puts one noun phrase in the place of another."""

from ccd.backends.rules.language import words
from ccd.backends.rules.language.sentence import Mention, Sentence, Uncaptionable


def _split(phrase: str) -> tuple[bool, list[str]]:
    """Whether a phrase has an article, and its other words."""
    tokens = Sentence(phrase).words()
    has_article = bool(tokens) and tokens[0] in words.ARTICLES | {"the"}
    return has_article, tokens[has_article:]


def swap(sentence: Sentence, old: str, new: str) -> bool:
    """Say `new` wherever the sentence says `old`. False if it does not."""
    (_, old_words), (new_has_article, new_words) = _split(old), _split(new)
    if not old_words or not new_words:
        raise Uncaptionable("the change is not described")
    noun = " ".join(old_words)
    is_noun = len(old_words) == 1 or bool(words.kinds_named(noun))
    mentions = sentence.mentions(words.synonyms(noun)) if is_noun else _find(sentence, old_words)
    if old == new:
        return bool(mentions)
    for mention in reversed(mentions):
        _replace(sentence, mention, new_has_article, new_words)
    gone = set(old_words) - set(new_words) - words.FUNCTION_WORDS
    forms = {form for word in gone for form in (word, words.plural(word), word.removesuffix("s"))}
    if forms & set(sentence.words()):
        raise Uncaptionable(f'"{sentence}" would still speak of {old}')
    return bool(mentions)


def _find(sentence: Sentence, phrase: list[str]) -> list[Mention]:
    return [
        Mention(phrase[-1], at, at + len(phrase) - 1, at + len(phrase))
        for at in range(len(sentence))
        if sentence.words(at, at + len(phrase)) == phrase
    ]


def _replace(sentence: Sentence, mention: Mention, has_article: bool, new: list[str]) -> None:
    start, before = mention.start, sentence.word(mention.start - 1)
    is_subject = start <= 1 or sentence.word(0) == "there"
    has_verb = (
        is_subject and sentence.word(mention.end) != "and" and words.VERBS & {*sentence.words()}
    )
    if has_verb and words.is_plural(mention.noun) != words.is_plural(new[-1]):
        raise Uncaptionable(f'the verb in "{sentence}" would no longer agree')
    if before == "of" and has_article:
        raise Uncaptionable(f'"{sentence}" counts what would become a single thing')
    # The old modifiers and count go too: nothing has checked them against the new thing.
    if before in words.ARTICLES | words.NUMBERS | {"one"}:
        start -= 1
    if has_article and before not in words.DEFINITE:
        new = [words.article_for(new[0]), *new]
    sentence.replace(start, mention.end, new)
