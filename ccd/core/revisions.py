"""The changes to built-in steps since the first release.

A revision enters a step's cache key, so new work uses the new code. What it replaced is written
down here, so that the earlier keys can still be worked out and their results stand.
"""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Revision:
    # For each setting whose default changed, as `table.key`, the default before.
    defaults_before: dict[str, Any] = field(default_factory=dict)
    # The folder in ccd/prompts that holds the prompts which it replaced.
    prompts_before: str | None = None
    # Earlier answers stand where they were used, but no other item takes them from the cache.
    withdraws_answers: bool = False
    # The roles of the small models that it began to use, and the prompts that it ceased to.
    models_added: tuple[str, ...] = ()
    prompts_retired: tuple[str, ...] = ()


# Makers' sampling, a thinking budget, prompts without conflicts, and repairs across a group.
_VLM = (Revision({"vlm.temperature": 0.0}, "before-revision-1"),)
# Shorter queries, no sensitive results, and an edit where nothing is found.
_WEB_SEARCH = (Revision(withdraws_answers=True),)
_POOL = (Revision({"screen.min_likeness": 0.6}),)
# Alignment and paste-back, and no rejection of what is merely doubtful.
_SCREEN = (Revision({"screen.max_drift": 0.04, "screen.max_local_change": 0.6}),)
# Garments among several people, scenery, and a map of the photo in place of questions about it.
_GROUNDED = (
    Revision(
        models_added=("regions",), prompts_retired=("ask_artwork", "ask_garment", "ask_lettering")
    ),
    # The way that a subject faces, and more things to recolour.
    Revision(),
)

# By the step's name and its backend's resource. Append a revision; never alter a released one.
_REVISIONS = {
    **{(step, "vlm"): _VLM for step in ("describe", "propose", "check", "caption")},
    **{(step, "vlm"): _VLM for step in ("mentions", "confirm", "find")},
    **{(f"search {name}", name): _WEB_SEARCH for name in ("openverse", "wikimedia", "google")},
    **{(step, "small models"): _POOL for step in ("survey", "search pool")},
    **{(step, "small models"): _GROUNDED for step in ("propose", "check")},
    ("edit", "small models"): (Revision(models_added=("regions",)), Revision()),
    # Details stand beside their nouns, and what cannot be said truly is declined.
    # Then what has no room there leads the caption, or gets a sentence of its own.
    ("caption", "pixels"): (Revision(), Revision()),
    ("screen", "pixels"): _SCREEN,
}


def revisions_of(step: str, resource: str) -> tuple[Revision, ...]:
    return _REVISIONS.get((step, resource), ())
