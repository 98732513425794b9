"""Instant stand-ins for the model backends, registered under the name "fake"."""

from collections.abc import Callable
from dataclasses import dataclass, field

from PIL import ImageOps

from ccd.backends.protocols import Batching, Identity
from ccd.core.hashing import draw_from
from ccd.core.records import Candidate, Check, Described, GroupCaptions, Proposal, Strategy
from ccd.core.usage import count_model_call, current_salt
from ccd.images.codec import encode_png
from ccd.pipeline import backends

COLOURS = ("red", "blue")
SETTINGS = {"backends": dict.fromkeys(("proposer", "editor", "checker", "captioner"), "fake")}


@dataclass
class Script:
    """Lets a test see every request, and step in by raising or by returning an image."""

    version: int = 1
    batch_size: int = 4
    calls: list = field(default_factory=list)
    hooks: dict[str, Callable] = field(default_factory=dict)

    def count(self, step):
        return sum(name == step for name, _ in self.calls)


script = Script()


class Fake:
    def __init__(self, step, parts):
        self._step = step
        self._pictures = parts.pictures
        self.identity = Identity(name="fake", settings={"version": script.version})
        self.batching = Batching(f"fake {step}", batch_size=script.batch_size, batches_at_once=2)

    def _called(self, request):
        script.calls.append((self._step, request))
        hook = script.hooks.get(self._step)
        result = hook(request) if hook else None
        count_model_call()
        return result


def strategy(colour, **fields):
    values = {
        "aspect": "entity.attribute",
        "method": "edit",
        "subject": "thing",
        "before": "a plain thing",
        "after": f"a {colour} thing",
        "instruction": f"Make the thing {colour}.",
        "query": f"a {colour} thing",
    }
    return Strategy(**values | fields)


class FakeDescriber(Fake):
    """Spares `ccd doctor` the real model, where a test is about something else."""

    def describe(self, picture):
        self._called(picture)
        return Described(captions=("A plain thing.",), made_by="fake")


class FakeProposer(Fake):
    uses_look_alikes = False

    def propose(self, request):
        strategies = self._called(request) or [strategy(colour) for colour in COLOURS]
        return Proposal(key_details=("a plain thing",), strategies=tuple(strategies))


def patched(image, *seed):
    """The image with one corner inverted, by an amount that the seed decides."""
    draw = draw_from(*seed)
    left, top = draw.randrange(image.width // 2), draw.randrange(image.height // 2)
    box = (left, top, left + image.width // 3, top + image.height // 3)
    edited = image.copy()
    edited.paste(ImageOps.invert(image.crop(box)), box)
    return edited


class FakeEditor(Fake):
    operations = ()
    follows_any_instruction = True

    def attempts(self, strategy):
        return 99

    def edit(self, request):
        image = self._called(request) or patched(
            self._pictures.open(request.anchor),
            request.anchor_id,
            request.strategy.instruction,
            request.attempt,
            current_salt(),
            script.version,
        )
        data = image if isinstance(image, bytes) else encode_png(image)
        return Candidate(blob=self._pictures.blobs.put(data), made_by="fake")


class FakeChecker(Fake):
    def can_judge(self, strategy, is_added):
        return True

    def check(self, request):
        self._called(request)
        return Check(evidence="it looks right")


class FakeCaptioner(Fake):
    def caption(self, request):
        def saying(detail):
            return tuple(
                f"{caption} It is {detail}, v{script.version}." for caption in request.captions
            )

        return self._called(request) or GroupCaptions(
            anchor=saying(f"a plain thing, 1 of {len(request.twins) + 1}"),
            twins={twin.id: saying(twin.strategy.after) for twin in request.twins},
        )


def register():
    backends.DESCRIBERS["fake"] = lambda parts: FakeDescriber("describe", parts)
    backends.PROPOSERS["fake"] = lambda parts: FakeProposer("propose", parts)
    backends.EDITORS["fake"] = lambda parts: FakeEditor("edit", parts)
    backends.CHECKERS["fake"] = lambda parts: FakeChecker("check", parts)
    backends.CAPTIONERS["fake"] = lambda parts: FakeCaptioner("caption", parts)
