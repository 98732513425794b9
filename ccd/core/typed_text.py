"""Text as people type it into a box or a command."""

import re

# In `provenance.captioned_by`, before the numbers of the captions that `ccd fix` replaced.
FIXED = "; the builder fixed caption "
# There too, where some of an image's captions are in people's own words.
WITH_PEOPLE = "; partly by people"


def fixed_places(captioned_by: str | None) -> set[int]:
    """Counted from 0."""
    return {
        int(number) - 1 for number in re.findall(r"\d+", (captioned_by or "").partition(FIXED)[2])
    }


def one_line(text: str) -> str:
    """Without line breaks, control codes and spare spaces."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ufeff]", " ", text).split())


def has_words(text: str) -> bool:
    return re.search(r"\w", text) is not None
