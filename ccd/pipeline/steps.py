"""The steps that the stages have workers run, made anew from plain data in any process."""

from functools import cached_property
from typing import Self, cast

from ccd.core.errors import InputError
from ccd.core.files import CONFIG_FILE
from ccd.core.hashing import digest
from ccd.core.settings import Gate
from ccd.core.taxonomy import load_taxonomy
from ccd.engine.steps import Context, Step, Steps, steps_for
from ccd.pipeline.backends import TwinBackends
from ccd.pipeline.settings import TwinSettings
from ccd.pipeline.stages import STAGES, of_each_stage
from ccd.store.ledger import Ledger
from ccd.store.workspace import Workspace


class TwinSteps(Steps):
    settings: TwinSettings

    def _make_steps(self, context: Context) -> list[Step]:
        self.chosen = chosen = TwinBackends(self, self.settings, context.pool_index)
        self._require_known_aspects()
        editor = {"editor": chosen.editor} if chosen.editor else {}
        self.backends = {"captioner": chosen.captioner, **editor, **chosen.searchers}
        return [step for steps in of_each_stage("steps").values() for step in steps(chosen)]

    def _require_known_aspects(self) -> None:
        """The paper's aspects are let pass under any taxonomy, since `ccd init` once wrote them."""
        known = self.chosen.taxonomy.ids
        for name, shares in (
            ("strategies.aspect_targets", self.settings.strategies.aspect_targets),
            ("release.max_share", self.settings.release.max_share),
        ):
            if unknown := sorted(shares.keys() - {*known, *load_taxonomy().ids}):
                raise InputError(
                    f"{self.deps.root / CONFIG_FILE}: {name} names {unknown[0]}. "
                    f"The aspects are: {', '.join(known)}."
                )

    @cached_property
    def plan_hash(self) -> str:
        """Changes whenever a finished group might now be planned differently."""
        review = self.settings.review
        return digest(
            self.settings.model_dump(include={"backends", "strategies", "licences", "screen"}),
            [(review.share(gate), review.of(gate)) for gate in Gate],
            self.chosen.taxonomy,
            self.fingerprint,
        )


class TwinContext(Context):
    STAGES = STAGES
    settings: TwinSettings

    @classmethod
    def without_ingest(cls, workspace: Workspace, ledger: Ledger) -> Self:
        """For work that does not read the pool again, and so takes the last build's index."""
        context = cls.of(workspace)
        index = ledger.db.get_meta("pool_index") if context.settings.pool else None
        return context.model_copy(update={"pool_index": index})

    def make_steps(self) -> TwinSteps:
        return TwinSteps(self)

    @property
    def steps(self) -> TwinSteps:
        return cast(TwinSteps, steps_for(self))
