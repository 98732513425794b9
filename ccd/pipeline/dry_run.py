"""Estimates the work still to do: for `build --dry-run`, and for what a budget can finish."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from typing import Self

from ccd.core.checker_scores import Evidence
from ccd.core.progress import Progress
from ccd.core.records import Record
from ccd.core.secrets import secret
from ccd.core.settings import Gate
from ccd.core.usage import Usage
from ccd.corpus.reader import open_corpus
from ccd.engine.build import BuildOptions, redo
from ccd.engine.intake import Sample
from ccd.engine.item_slots import ItemSlots
from ccd.engine.jobs import Runner
from ccd.pipeline.backends import TwinContext
from ccd.pipeline.stages import STAGES
from ccd.pipeline.walk import GroupPlan
from ccd.pipeline.why import find_targets
from ccd.store.ledger import Ledger
from ccd.store.slots import WHOLE_GROUP
from ccd.store.workspace import Workspace

# Those that make the checker trusted, and those that confirm it at the end.
_CASES_IN_A_BUILD = Evidence().cases_wanted + Evidence(is_trusted=True).cases_wanted
# Times a group's expected cost. Before any is finished, the assumed rates may well be too high.
_MARGIN, _FOR_THE_FIRST = 1.25, 0.5
_ACQUIRING = ("search", "fetch", "edit")


class Rates(Record):
    """Assumptions, not measurements of this workspace."""

    strategies_per_anchor: float = 3.5
    share_searched: float = 0.3
    attempts_per_strategy: float = 1.6
    share_of_strategies_with_a_twin: float = 0.8
    requests_to_check_a_twin: float = 2
    requests_to_caption_a_group: float = 2.5
    # For twins and again for captions, in each build. They are small, so this counts a third.
    requests_to_try_the_checker: float = 8
    # A search that finds nothing falls back to an edit, where the editor is hosted.
    share_of_searches_edited: float = 0
    input_tokens_per_request: float = 2500
    output_tokens_per_request: float = 600
    gpu_seconds_per_request: float = 4
    gpu_seconds_per_edit: float = 10
    cpu_seconds_per_anchor: float = 4
    # A search with few hits is asked again in fewer words.
    requests_per_search: float = 2
    searches_per_day: float = 200
    annotator_seconds: dict[str, float] = {"strategies": 25, "twins": 10, "captions": 120}


class Pilot(Record):
    """What finished groups took. All but `anchors` and the tokens are for each anchor."""

    anchors: int
    edits: float
    searches: float
    checks: float
    caption_requests: float
    input_tokens_per_request: float
    output_tokens_per_request: float

    @classmethod
    def of(cls, ledger: Ledger, vlm_steps: list[str]) -> Self | None:
        asked, spent = ledger.slots.asked_in_finished_groups(), ledger.spend.by_step()
        usages = [spent[step][1] for step in vlm_steps if step in spent and "trial" not in step]
        calls = sum(usage.model_calls for usage in usages) or 1
        if not (anchors := asked.get("propose", 0)):
            return None

        def requests(step: str) -> float:
            """A job takes more than one where replies are bad, or captions need repair."""
            jobs, usage = spent.get(step, (0, Usage()))
            return asked.get(step, 0) / anchors * usage.model_calls / max(jobs, 1)

        return cls(
            anchors=anchors,
            edits=requests("edit"),
            searches=sum(n for step, n in asked.items() if step.startswith("search ")) / anchors,
            checks=requests("check"),
            caption_requests=requests("caption"),
            input_tokens_per_request=sum(usage.input_tokens for usage in usages) / calls,
            output_tokens_per_request=sum(usage.output_tokens for usage in usages) / calls,
        )


class Forecast(Record):
    new_anchors: int
    requests: int
    edits: int
    searches: int
    review_tasks: int
    gpu_hours: float
    cpu_hours: float
    quota_days: float
    annotator_hours: float
    rates: Rates
    dollars: float
    # Of `budget.dollars`; None if it sets no limit.
    dollars_left: float | None
    # Where requests have a price, its figures replace the rates for anchors that are not begun.
    pilot: Pilot | None


def forecast(workspace: Workspace, options: BuildOptions, progress: Progress) -> Forecast:
    STAGES.require(options.until, options.redo)
    with workspace.rehearsing() as ledger, ledger.db.transaction():
        context = TwinContext.without_ingest(workspace, ledger)
        plan = GroupPlan(ledger, context, Runner())
        redo(ledger, STAGES, replace(options, yes=True), find_targets, progress)
        return Forecaster(ledger, context, options.until).of_corpus(options, plan)


class Forecaster:
    def __init__(self, ledger: Ledger, context: TwinContext, until: str) -> None:
        self._ledger, self._context, self._settings = ledger, context, context.settings
        self._reached = STAGES.up_to(until)
        self._judging = [s.name for s in STAGES if s.per_twin and s.asks and s.name != "acquire"]
        self._vlm_steps = [n for n, s in context.steps.by_name.items() if s.identity.table == "vlm"]
        # Strategies and groups, counted at the first step that each still needs.
        self._begun = Counter[str]()
        # For each anchor that has no plans yet, the share of them that will be searched.
        self._unplanned: list[float] = []
        self._measure()

    def _measure(self) -> None:
        """Take the rates from the groups that are finished by now."""
        ledger, self._rates = self._ledger, self._assumed_rates()
        is_priced = any(step.batching.is_paid for step in self._context.steps.by_name.values())
        self._pilot = Pilot.of(ledger, self._vlm_steps) if is_priced else None
        trials = [spent for step, spent in ledger.spend.by_step().items() if "trial" in step]
        if trials and self._pilot and (usual := self._pilot.input_tokens_per_request):
            per_case = sum(usage.input_tokens for _, usage in trials) / sum(n for n, _ in trials)
            measured = {"requests_to_try_the_checker": _CASES_IN_A_BUILD * per_case / usual}
            self._rates = self._rates.model_copy(update=measured)

    def _assumed_rates(self) -> Rates:
        rates, settings = Rates(), self._settings
        planned = min(rates.strategies_per_anchor, settings.strategies.per_anchor)
        changes = {"strategies_per_anchor": planned}
        if settings.backends.proposer == "grounded":
            changes |= {"strategies_per_anchor": 1.25, "attempts_per_strategy": 1.05}
        if settings.edit.preset == "paper":
            changes["attempts_per_strategy"] = 1
        if not self._context.steps.searchers.keys() - {"pool"} and not settings.pool:
            changes["share_searched"] = 0
        if settings.backends.editor == "hosted":
            changes["share_of_searches_edited"] = 0.7
        if settings.vlm.thinks:
            changes["output_tokens_per_request"] = 3000
        if secret("OPENVERSE_CLIENT_ID"):
            changes["searches_per_day"] = 10_000
        return rates.model_copy(update=changes)

    def of_corpus(self, options: BuildOptions, plan: GroupPlan) -> Forecast:
        ledger, steps = self._ledger, self._context.steps
        limit = options.limit or ledger.db.get_meta("limit")
        corpus = open_corpus(self._settings.corpus, self._context.root)
        seed = options.seed if options.limit else ledger.db.get_meta("sample_seed")
        entries = Sample(ledger, seed).ordered(corpus).entries()
        known = {name: ids[-1] for name, ids in self._ledger.groups.ids_by_name().items()}
        unusable = self._ledger.skipped.names()
        due = set(plan.due())
        new_anchors = 0
        usable = (entry for entry in entries if entry.name not in unusable and not entry.twin_of)
        for entry in islice(usable, None if limit == "all" else limit):
            if entry.name not in known:
                new_anchors += 1
                if not corpus.has_groups:
                    self._begun["describe"] += corpus.is_bare
                    self._count_unproposed(entry.licence)
            elif known[entry.name] in due:
                slots = ItemSlots(ledger, known[entry.name], steps)
                # It is taken that free work will come out as it did.
                slots.keeps_older = steps.any_is_costly
                plan.walk(slots)
                self.count_group(known[entry.name])
        return self.project(new_anchors)

    def _count_unproposed(self, licence: str) -> None:
        methods = set(self._context.steps.abilities(licence).methods)
        if self._settings.pool and "pool" in self._settings.backends.search:
            methods.add("search")
        if methods:
            searched = self._rates.share_searched if len(methods) == 2 else "search" in methods
            self._unplanned.append(searched)

    def count_group(self, anchor_id: str) -> bool:
        """As its last walk left it. False if it needs nothing."""
        anchor = self._ledger.groups.anchor(anchor_id)
        slots = self._ledger.slots.of_group(anchor_id)
        assert anchor
        steps = [key for key, slot in slots.items() if slot.live and not slot.is_final]
        reviews = [key.step for key in steps if key.step.startswith("review ")]
        self._begun.update(reviews)
        if any(slots[key].stage == "propose" and key.strategy == WHOLE_GROUP for key in steps):
            self._count_unproposed(anchor.credit.licence)
            self._begun["propose"] -= bool(reviews)
            return True
        kinds = (key.step.partition(" ")[0] for key in steps)
        self._begun.update(kind for kind in kinds if kind in _ACQUIRING)
        self._begun["check"] += sum(slots[key].stage in self._judging for key in steps)
        self._begun["caption"] += any(key.step != "review captions" for key in steps)
        return bool(steps)

    def _left(self, unplanned: list[float]) -> dict[str, float]:
        """All that is begun, and what the assumed rates make of these anchors."""
        left, each = defaultdict[str, float](float, self._begun), self._rates.strategies_per_anchor
        left["propose"] += len(self._unplanned)
        left["caption"] += len(unplanned)
        left["search"] += each * sum(unplanned)
        left["edit"] += each * (len(unplanned) - sum(unplanned))
        return left | {"acquire": sum(left[step] for step in _ACQUIRING)}

    def _dollars(self, requests: float, edits: float) -> float:
        each, steps = self._pilot or self._rates, self._context.steps.by_name
        tokens = (each.input_tokens_per_request, each.output_tokens_per_request)
        vlm, edit = (steps[n].batching.price if n in steps else 0 for n in ("check", "edit"))
        return requests * (self._settings.vlm.dollars(*tokens) + vlm) + edits * edit

    def _requests(self, *, with_trials: bool = True) -> tuple[float, float, float]:
        """Those to the vision-language model, to the editor, and to search providers."""
        rates, pilot, anchors = self._rates, self._pilot, len(self._unplanned)
        left = self._left([] if pilot else self._unplanned)
        edited = left["edit"] + left["search"] * rates.share_of_searches_edited
        edits, searches = edited * rates.attempts_per_strategy, left["search"]
        checks = left["check"] + left["acquire"] * rates.attempts_per_strategy
        looks = checks * rates.requests_to_check_a_twin
        captions = left["caption"] * rates.requests_to_caption_a_group
        if pilot:
            edits += anchors * pilot.edits
            searches += anchors * pilot.searches
            looks += anchors * pilot.checks
            checks += anchors * pilot.checks / rates.requests_to_check_a_twin
            captions += anchors * pilot.caption_requests
        # Any other step of the model's judges each candidate, in one request.
        counts = {"describe": left["describe"], "propose": left["propose"], "caption": captions}
        trial = rates.requests_to_try_the_checker * bool(checks + captions) * with_trials
        counts |= {"check": looks, "trial twins": trial, "trial captions": trial}
        asked = (step for step in self._vlm_steps if STAGES.of_step(step) in self._reached)
        acquires = "acquire" in self._reached
        return sum(counts.get(s, checks) for s in asked), edits * acquires, searches * acquires

    def project(self, new_anchors: int = 0) -> Forecast:
        left, rates, settings = self._left(self._unplanned), self._rates, self._settings
        requests, edits, searches = self._requests()
        twins = (left["acquire"] + left["check"]) * rates.share_of_strategies_with_a_twin
        # For each gate, the items that will come, and the last stage that they wait for.
        coming = {
            Gate.STRATEGIES: (left["propose"], "propose"),
            Gate.TWINS: (twins, self._judging[-1]),
            Gate.CAPTIONS: (left["caption"], "caption"),
        }
        review = settings.review
        tasks = {
            gate: n * review.share(gate) * (after in self._reached) + left[f"review {gate}"]
            for gate, (n, after) in coming.items()
        }
        annotator = sum(
            n * review.of(gate).people * rates.annotator_seconds[gate] for gate, n in tasks.items()
        )
        gpu = requests * rates.gpu_seconds_per_request * (settings.vlm.api == "vllm")
        chosen = settings.backends
        gpu += edits * rates.gpu_seconds_per_edit * (chosen.editor not in ("pixel", "hosted"))
        cpu = left["propose"] * rates.cpu_seconds_per_anchor * (chosen.proposer == "grounded")
        on_quota = searches * rates.requests_per_search * ("openverse" in chosen.search)
        return Forecast(
            new_anchors=new_anchors,
            requests=round(requests),
            edits=round(edits),
            searches=round(searches),
            review_tasks=round(sum(tasks.values())),
            gpu_hours=round(gpu / 3600, 2),
            cpu_hours=round(cpu / 3600, 2),
            quota_days=round(on_quota / rates.searches_per_day, 2),
            annotator_hours=round(annotator / 3600, 2),
            rates=rates,
            dollars=round(self._dollars(requests, edits), 4),
            dollars_left=self._context.steps.deps.budget.left(),
            pilot=self._pilot,
        )


class Admission(Forecaster):
    """Begins a group only if the budget is likely to finish it."""

    def __init__(self, ledger: Ledger, context: TwinContext, until: str) -> None:
        super().__init__(ledger, context, until)
        self._costs: dict[str, float] = {}
        self._next_estimate = 1

    def can_afford(self, anchor_id: str, under_way: Collection[str]) -> bool:
        """Those under way count in full, whatever they have spent."""
        over = len(self._costs) - sum(each in self._costs for each in {anchor_id, *under_way})
        if over >= self._next_estimate:
            self._measure()
            self._next_estimate = 2 * over
        self._begun, self._unplanned = Counter(), []
        self.count_group(anchor_id)
        requests, edits, _ = self._requests(with_trials=False)
        # The first groups to finish are the cheap ones, so a small pilot needs more margin.
        finished = self._pilot.anchors if self._pilot else 0
        margin = _MARGIN + 1 / finished if finished else 1 if under_way else _FOR_THE_FIRST
        self._costs[anchor_id] = cost = margin * self._dollars(requests, edits)
        promised = sum(self._costs.get(each, 0) for each in under_way)
        # Each request is first counted at the most that it can cost.
        vlm = self._settings.vlm
        headroom = vlm.dollars(vlm.max_tokens, vlm.max_tokens)
        left = self._context.steps.deps.budget.left()
        return not cost or left is None or promised + cost + headroom <= left
