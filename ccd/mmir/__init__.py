"""The mmir recipe: masked captions with entity images, which must retrieve the original photo."""

from ccd.core.stages import INGEST, RELEASE, Stage, Stages

RECIPE = "mmir"
STAGES = Stages(
    Stage(INGEST, "corpus images", ("download", "photo")),
    Stage("propose", "captions", ("mentions", "wikidata", "linked")),
    Stage("acquire", "candidates", ("candidates", "credit", "image")),
    Stage("screen", "entity images", ("confirm", "ranked", "entity", "imageless"), ("ranked",)),
    Stage("caption", "queries", ("find", "leaked", "query")),
    Stage(RELEASE, "rated items", ("review",), asks=False),
)
