"""The word lists that stand in for a grammar."""

import tomllib
from functools import cache

from ccd.core.files import DATA
from ccd.core.records import Record


def listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


ARTICLES = listed("a an")
NUMBERS = listed("two three four five six seven eight nine ten several many some few both multiple")
DEFINITE = listed("the this these those his her its it's their my our your")
DETERMINERS = ARTICLES | NUMBERS | DEFINITE | listed("one another each every other any")
PREPOSITIONS = listed(
    "about above across after against along alongside amid among amongst around as at atop away "
    "before behind below beneath beside besides between beyond by close down during for from full "
    "in inside into like near nearby next of off on onto out outside outdoors indoors over past "
    "ready through to together toward towards under underneath up upon with within without"
)
BE = listed("is are was were be been being")
LINKS = listed(
    "and or but that which who whose while whilst when where if so there it they he she all"
)
# Forms that the endings -ing and -ed do not give away.
VERBS = BE | listed(
    "has have had does do can could will appears appear carries catches chases contains crosses "
    "displays drives drive eats eat faces features flies fly gets goes go grazes graze hangs hang "
    "held hits holds hold hung jumps keeps lays lay laid leans lean lies lie lit looks look made "
    "makes moves passes performs perches plays play points poses pose prepares pulls reaches reads "
    "rests rest rides ride rolls runs run sat seems seen serves set shown shows sits sit sleeps "
    "smiles stands stand stares stood stops swings takes talks throws travels tries turns uses "
    "waits wait walks walk watches wears wear winds works brushes pokes skateboards climbs leaps "
    "swims catch jump"
)
FUNCTION_WORDS = DETERMINERS | PREPOSITIONS | LINKS | VERBS
# Nouns that end like a participle.
NOUNS_IN_ING_OR_ED = listed(
    "building ceiling clothing painting awning railing frosting icing topping dressing evening "
    "morning thing ring king wing string swing sibling bed shed sled moped speed seaweed"
)
NOT_ADVERBS = listed(
    "family trolley grizzly belly butterfly jelly lily rally elderly curly lovely lonely friendly "
    "silly ugly burly woolly wooly hilly frilly"
)
ALWAYS_CAPITALISED = listed(
    "i african american arab asian australian british caucasian chinese english european french "
    "german hispanic indian irish italian japanese jewish korean latino mexican muslim russian "
    "scottish spanish thai vietnamese"
)
# Adjectives that English puts before a colour: "a long green bus".
BEFORE_COLOUR = listed(
    "big large small little long short tall tiny huge giant old new young modern vintage antique "
    "classic nice cute pretty beautiful fancy shiny dirty clean empty open closed lone single very "
    "extra parked rusty"
)

HUES = listed("red orange yellow green blue purple pink")
COLOURS = HUES | listed(
    "black white gray grey brown tan beige cream gold golden silver violet maroon teal turquoise "
    "aqua navy burgundy lavender magenta crimson cyan khaki bronze blond blonde reddish greenish "
    "bluish yellowish brownish pinkish purplish grayish greyish whitish colorful colourful "
    "multicolored multicoloured multi-colored multi-coloured"
)
COLOURED = listed("colored coloured")
COLOUR_NOUNS = listed("color colors colour colours colorized colourised hue hues")
SHADES = listed(
    "bright brightly light dark pale deep dull neon lime royal vivid navy hot baby olive "
    "fluorescent"
)
# What precedes a colour word that is not being used as one.
NOT_A_COLOUR = listed("ice whipped sour shaving")

# Another name for a recoloured thing, or for a part of it.
PARTS = listed(
    "sleeves vehicle one paint stripe stripes trim top front back side door doors frame body roof "
    "hood cover lid case seat engine tail tank computer team thing object"
)
LANDSCAPE = listed(
    "area park yard backyard garden hill hills hillside valley landscape scenery terrain plain "
    "plains countryside ground space patch course pitch fields background setting land sky "
    "grass"
)
LETTERING = listed(
    "sign signs signage says saying reads written writing text word words letter letters lettering "
    "logo label banner poster billboard advertisement ad graffiti menu newspaper number numbers "
    "scoreboard clock clocks"
)
NOT_PHOTOS = listed("cartoon animated cgi drawing sketch illustration rendering rendered anime")
NOT_THINGS = listed(
    "photo photograph picture image shot snapshot "
    "top front back side middle bottom left right background foreground view closeup close-up "
    "pair couple bunch group number lot lots piece pieces set variety kind type part edge end"
)

_IRREGULAR_PLURALS = {
    "man": "men", "woman": "women", "gentleman": "gentlemen", "child": "children",
    "person": "people", "goose": "geese", "mouse": "mice", "knife": "knives", "calf": "calves",
}  # fmt: skip


def plural(noun: str) -> str:
    if noun in _IRREGULAR_PLURALS:
        return _IRREGULAR_PLURALS[noun]
    if noun.endswith("y") and noun[-2:-1] not in "aeou":
        return noun[:-1] + "ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def is_plural(noun: str) -> bool:
    return noun in _IRREGULAR_PLURALS.values() or (
        noun.endswith("s") and not noun.endswith(("ss", "us", "is"))
    )


def article_for(word: str) -> str:
    word = word.lower()
    if word.startswith(("uni", "uri", "uku", "use", "ute", "eu", "one")):
        return "a"
    return "an" if word.startswith((*"aeiou", "hour", "honest")) else "a"


def with_article(phrase: str) -> str:
    return phrase if is_plural(phrase.split()[-1]) else f"{article_for(phrase)} {phrase}"


class Kind(Record):
    """A kind of thing that the detector knows; data/objects.toml explains the fields."""

    label: str
    nouns: tuple[str, ...]
    paintable: bool = False
    living: bool = False
    lettered: bool = False
    diffuse: bool = False
    swaps: tuple[str, ...] = ()

    @property
    def plurals(self) -> tuple[str, ...]:
        return tuple(map(plural, self.nouns))

    @property
    def forms(self) -> tuple[str, ...]:
        return (*self.nouns, *self.plurals)

    @property
    def is_animal(self) -> bool:
        return self.living and self.label != "person"


@cache
def kinds() -> dict[str, Kind]:
    table = tomllib.loads((DATA / "objects.toml").read_text(encoding="utf-8"))
    return {label: Kind(label=label, **fields) for label, fields in table.items()}


def kinds_named(noun: str) -> list[Kind]:
    return [kind for kind in kinds().values() if noun in kind.nouns]


def synonyms(noun: str) -> tuple[str, ...]:
    """Other words that a caption may use for the same thing, and the word itself."""
    return tuple(dict.fromkeys([noun, *(n for kind in kinds_named(noun) for n in kind.nouns)]))
