"""Which stored impacts a reader wants."""

from dataclasses import asdict, dataclass
from typing import Any

CONDITIONS = {
    "after": "seq > :after",
    "through": "seq <= :through",
    "since": "time >= :since",
    "until": "time < :until",
    "campaign": "campaign = :campaign",
    "specimen": "specimen = :specimen",
}


@dataclass(frozen=True)
class Selection:
    after: int | None = None
    through: int | None = None
    since: str | None = None
    until: str | None = None
    campaign: str | None = None
    specimen: str | None = None
    results_only: bool = False
    """Leaves out calibration taps, knocks on a disarmed rig and voided impacts."""

    def where(self) -> tuple[str, dict[str, Any]]:
        """An SQL condition on the impacts table, and its parameters."""
        values = asdict(self)
        conditions = [sql for name, sql in CONDITIONS.items() if values[name] is not None]
        if self.results_only:
            conditions.append("role = 'test' AND void IS NULL")
        return " AND ".join(conditions) or "TRUE", values
