"""What is reported of taking the newest release into a ledger that does not know it."""

from dataclasses import dataclass, field


@dataclass
class Recovery:
    # What was done, and what the user has to see to, in sentences.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
