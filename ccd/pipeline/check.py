"""Check: a model confirms that the twin shows the intended change, and nothing else."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace

from ccd.backends.vlm.captioner import VlmCaptioner
from ccd.backends.vlm.checker import VlmChecker
from ccd.backends.vlm.known_cases import KnownCases
from ccd.core.checker_scores import CaseRequest, CaseResult, CheckerScore, Evidence, Role
from ccd.core.errors import Accident
from ccd.core.hashing import digest
from ccd.core.records import UNCHECKED, Check, CheckRequest
from ccd.engine.jobs import Job
from ccd.engine.outages import waiting_out
from ccd.engine.scheduler import Examiner
from ccd.engine.steps import Step, Steps
from ccd.pipeline.backends import TwinBackends
from ccd.pipeline.propose import aspects_for
from ccd.pipeline.state import GroupRun, GroupTwin
from ccd.store.cache import Answer, Outcome
from ccd.store.ledger import Ledger
from ccd.store.slots import WHOLE_GROUP, Slot, SlotKey

# For each role, the step in which the model judges.
_JUDGES: dict[Role, str] = {"twins": "check", "captions": "caption"}
_JUDGEMENTS_BETWEEN_CASES = 80


def steps(backends: TwinBackends) -> Iterator[Step]:
    def run(request: CheckRequest) -> Check:
        assert checker
        return checker.check(request).model_copy(update={"made_by": checker.identity.made_by()})

    if checker := backends.checker:
        yield Step.of("check", checker, run)
        for model in (checker, backends.captioner):
            if isinstance(model, VlmChecker | VlmCaptioner):
                cases = KnownCases(backends.pictures, model)
                yield Step.of(f"trial {cases.role}", model, cases.run)


def judge(group: GroupRun, item: GroupTwin) -> GroupTwin:
    twin, checker, key = item.twin, group.backends.checker, item.key("check")
    is_added = bool(item.addition and item.addition.blob)
    if not (
        group.slots.pinned(key) or (checker and checker.can_judge(twin.strategy, is_added=is_added))
    ):
        group.slots.accept(key, Check(evidence="no model has checked it"), kind=UNCHECKED)
    else:
        own = item.addition.captions if item.addition else ()
        # Captions that came with it speak of the planned change, and a found photo has many.
        may_differ = not own and twin.strategy.method == "edit"
        request = CheckRequest(
            anchor=group.anchor.picture,
            twin=twin.picture,
            strategy=twin.strategy,
            captions=group.anchor.captions,
            twin_captions=own,
            other_aspects=aspects_for(group) * may_differ,
        )
        group.slots.resolve(key, request)
    slot = group.slots.visited[key]
    found = slot.read(Check)
    seen = {"strategy": found.shown or twin.strategy, "differences": found.differences}
    twin, checked_by = twin.model_copy(update=seen), slot.reason or found.made_by
    return replace(item, twin=twin, checked_by=checked_by, is_relabelled=bool(found.shown))


def finding(anchor_id: str, step: str, slot: Slot) -> str:
    found = slot.read(Check)
    return found.evidence + (f". It is kept as {found.shown.aspect}" if found.shown else "")


@dataclass
class _Trial:
    role: Role
    step: Step
    evidence: Evidence
    # Of the round of cases that is under way.
    awaited: int = 0
    answers: list[Answer] = field(default_factory=list)
    confirms: int = 0
    outage: Answer | None = None

    @property
    def key(self) -> str:
        return f"{self.role} {self.step.identity.label}"

    def guards(self, step: str) -> bool:
        return step in ("edit", _JUDGES[self.role])


class CheckerTrial(Examiner):
    """Tries the checker on known cases, before a build relies on it and while it does."""

    def __init__(self, ledger: Ledger, steps: Steps, trusted: set[str]) -> None:
        self._ledger, self._steps, self._stored = ledger, steps, ledger.trials()
        self._trusted = trusted
        self._trials = {
            name: _Trial(role, step, Evidence(steps.makers[name].id in self._trusted))
            for role in _JUDGES
            if (step := steps.by_name.get(name := f"trial {role}"))
        }

    def cases(self, queued: Collection[str], *, is_idle: bool) -> list[Job]:
        jobs = []
        for name, trial in self._trials.items():
            if trial.evidence.has_failed:
                raise self._stop(trial)
            unconfirmed = len(self._stored.unconfirmed.get(trial.role, ()))
            is_due = unconfirmed >= (1 if is_idle else _JUDGEMENTS_BETWEEN_CASES)
            is_needed = not trial.evidence.is_trusted and any(map(trial.guards, queued))
            if (is_due or is_needed) and not (trial.awaited or trial.outage):
                trial.awaited, trial.confirms = trial.evidence.cases_wanted, unconfirmed
                for _ in range(trial.awaited):
                    number, maker = self._stored.cases_drawn, self._steps.makers[name].id
                    key = digest(name, number, maker)
                    slot = Slot("check", key, Outcome.PENDING, question=key, maker=maker)
                    jobs.append(Job(name, CaseRequest(number=number), 0, slot))
                    self._stored.cases_drawn += 1
                self._save()
        return jobs

    def _doubted(self, step: str) -> list[_Trial]:
        return [t for t in self._trials.values() if t.guards(step) and not t.evidence.is_trusted]

    def holds(self, step: Step) -> bool:
        return any(not trial.outage for trial in self._doubted(step.name))

    def outage(self, step: Step) -> Answer | None:
        # On one GPU, the editor can only work while the checker is down.
        if step.name == "edit" and not step.batching.is_paid:
            return None
        return next((trial.outage for trial in self._doubted(step.name) if trial.outage), None)

    def note_sent(self, step: Step, askers: Iterable[tuple[str, SlotKey]]) -> None:
        for trial in self._trials.values():
            if step.name == _JUDGES[trial.role]:
                judged = [(anchor_id, key.strategy) for anchor_id, key in askers]
                self._stored.unconfirmed.setdefault(trial.role, []).extend(judged)
                self._save()

    def note_answers(self, step: Step, answers: list[Answer]) -> None:
        if not (trial := self._trials.get(step.name)):
            return
        trial.answers += answers
        if len(trial.answers) < trial.awaited:
            return
        answers, trial.answers, trial.awaited = trial.answers, [], 0
        results = [CaseResult.model_validate_json(a.result) for a in answers if a.result]
        if unanswered := [a for a in answers if a.outcome is Outcome.WAITING or not results]:
            if (told := unanswered[0]).outcome is not Outcome.WAITING:
                told = waiting_out(step.name, told.detail)
            trial.outage = told.model_copy(update={"usage": None})
        stored = self._stored
        if trial.key in stored.failed or trial.key not in stored.scores:
            stored.scores[trial.key] = CheckerScore(role=trial.role, model=step.identity.label)
        stored.failed.discard(trial.key)
        stored.scores[trial.key] = stored.scores[trial.key].plus(results)
        trial.evidence.add(results)
        maker = self._steps.makers[step.name].id
        self._trusted.discard(maker)
        if results and trial.evidence.is_trusted:
            self._trusted.add(maker)
            del stored.unconfirmed.setdefault(trial.role, [])[: trial.confirms]
        if results:
            self._save()

    def _stop(self, trial: _Trial) -> Accident:
        """All that it has judged since it last proved itself is to be asked again."""
        ledger, stage = self._ledger, _JUDGES[trial.role]
        with ledger.db.transaction():
            for anchor_id, strategy in set(self._stored.unconfirmed.pop(trial.role, ())):
                ledger.salts.raise_salt(stage, anchor_id, strategy)
                if (claim := ledger.claims.get(anchor_id, WHOLE_GROUP)) and claim.settled:
                    ledger.groups.reopen(anchor_id)
                else:
                    ledger.groups.reopen_as(anchor_id, None)
            self._stored.failed.add(trial.key)
            self._save()
        return Accident(f"{self._stored.scores[trial.key].failure} No item is blamed.")

    def _save(self) -> None:
        self._ledger.db.set_meta("trials", self._stored.model_dump(mode="json"))
