"""The `[review]` table of `ccd.toml`."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from ccd.pipeline.records import Record
from ccd.pipeline.secrets import ServerUrl


class Gate(StrEnum):
    STRATEGIES = "strategies"
    TWINS = "twins"
    CAPTIONS = "captions"


class GateSettings(Record):
    # The seeded share of items that people see; 0 turns the gate off.
    share: float = Field(1.0, ge=0, le=1)
    people: int = Field(2, ge=1, le=9)


class CaptionGateSettings(GateSettings):
    people: int = Field(1, ge=1, le=9)


class ReviewSettings(Record):
    tool: Literal["none", "label-studio"] = "none"
    url: ServerUrl | None = None
    # For a team's server: its document root for local files, as this machine sees it.
    images: str | None = None
    # The same folder as the server sees it, if that differs.
    server_images: str | None = None
    planted_share: float = Field(0.03, ge=0, le=1)
    sync_minutes: float = Field(3, gt=0)
    max_open_tasks: int | None = Field(None, ge=1)
    strategies: GateSettings = GateSettings()
    twins: GateSettings = GateSettings()
    captions: CaptionGateSettings = CaptionGateSettings()

    def of(self, gate: Gate) -> GateSettings:
        settings: GateSettings = getattr(self, gate)
        return settings

    def gates_in_use(self) -> list[str]:
        return [gate for gate in Gate if self.of(gate).share]

    def people_at(self, gate: str) -> int:
        return self.of(Gate(gate)).people

    def share(self, gate: Gate) -> float:
        return 0 if self.tool == "none" else self.of(gate).share
