"""What a backend must offer to take part in a build.

A backend raises `Rejection` for an item that can never work, `ItemFailure` for one that may work
later, and `Unavailable` when nothing can work now.
"""

from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import Field

from ccd.core.records import (
    Candidate,
    CaptionRequest,
    Check,
    CheckRequest,
    Described,
    EditRequest,
    GroupCaptions,
    Hits,
    Operation,
    Picture,
    Proposal,
    ProposeRequest,
    Record,
    SearchRequest,
    Strategy,
)
from ccd.core.usage import running_job


class Identity(Record):
    """All about a backend that affects its results. Never an address, a path or a speed."""

    name: str
    # Raise it when the code's results change. Free work is then done again in every workspace.
    version: int = 1
    # The table of ccd.toml that its settings, and its one model, come from.
    table: str = Field("", exclude=True)
    models: dict[str, str] = {}
    prompts: dict[str, str] = {}
    settings: dict[str, Any] = {}

    @property
    def label(self) -> str:
        """A short name for provenance, such as `vlm: Qwen/Qwen3-VL-8B-Instruct`."""
        models = ", ".join(model.partition("@")[0] for model in self.models.values())
        return f"{self.name}: {models}" if models else self.name

    def made_by(self) -> str:
        """The label, with how the running job's replies were obtained, if not in the usual way."""
        how = ", ".join(sorted(running_job().how_obtained))
        return f"{self.label} ({how})" if how else self.label


@dataclass(frozen=True)
class Batching:
    """How to feed a backend. Backends with one `resource` share its limit, and go down together."""

    resource: str
    batch_size: int
    batches_at_once: int = 1
    threads_per_batch: int = 1
    needs_gpu: bool = False
    device: str = "auto"
    is_plugin: bool = False
    # Asking again takes money, a GPU or a quota, so its answers outlast an upgrade.
    is_costly: bool = True
    # Its answers are saved one by one, and waited for when a build is stopped.
    is_paid: bool = False
    # Dollars for each call, where that does not go by tokens.
    price: float = 0
    # Raising one of these limits revives what gave up under it.
    timeout: float = 0
    max_tokens: int = 0


# One batch at a time: torch already uses every core.
SMALL_MODELS = Batching("small models", batch_size=4, is_costly=False)
NO_MODEL = Batching("pixels", batch_size=32, batches_at_once=2, is_costly=False)
LIGHT_RESOURCES = (SMALL_MODELS.resource, NO_MODEL.resource)


class Backend(Protocol):
    identity: Identity
    batching: Batching


class Describer(Backend, Protocol):
    def describe(self, picture: Picture) -> Described: ...


class Proposer(Backend, Protocol):
    # Whether it wants to see the pool's images that resemble the anchor.
    uses_look_alikes: bool

    def propose(self, request: ProposeRequest) -> Proposal: ...


class Editor(Backend, Protocol):
    operations: tuple[Operation, ...]
    follows_any_instruction: bool

    def attempts(self, strategy: Strategy) -> int:
        """How many different tries it has in it."""

    def edit(self, request: EditRequest) -> Candidate: ...


class GenerativeEditor:
    """An `Editor` that takes any instruction, and can try for as long as the settings allow."""

    operations: tuple[Operation, ...] = ()
    follows_any_instruction = True

    def attempts(self, strategy: Strategy) -> int:
        return 1000


class Fetcher(Backend, Protocol):
    def fetch(self, ref: str) -> Candidate: ...


class Searcher(Backend, Protocol):
    ranks_by_likeness: bool

    @property
    def fetcher(self) -> Fetcher: ...

    def search(self, request: SearchRequest) -> Hits: ...


class Checker(Backend, Protocol):
    def can_judge(self, strategy: Strategy, *, is_added: bool) -> bool:
        """A twin that it cannot judge is kept, and marked as unchecked."""

    def check(self, request: CheckRequest) -> Check: ...


class Captioner(Backend, Protocol):
    def caption(self, request: CaptionRequest) -> GroupCaptions: ...
