"""A line of the report: a figure, its target, and the timings behind it."""

from dataclasses import asdict, dataclass, field

OURS = "herdr-mcp"


class NotRun(Exception):
    """This machine lacks what the section needs."""


@dataclass
class Row:
    measure: str
    figure: float
    unit: str
    limit: float | None = None  # None for a figure that has no target
    timings: dict = field(default_factory=dict)
    note: str = ""

    @property
    def met(self):
        return None if self.limit is None else self.figure <= self.limit

    def to_json(self):
        return asdict(self) | {"met": self.met}

    def to_text(self):
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        target = "" if self.limit is None else f" (at most {self.limit:g})"
        lines = [f"  {verdict:<8}{self.measure}: {round(self.figure, 2):g}{self.unit}{target}"]
        lines += [
            f"{'':12}{name:<26}p50 {timing.p50_ms:8.2f} ms   p99 {timing.p99_ms:8.2f} ms   n={timing.samples}"
            for name, timing in self.timings.items()
        ]
        return "\n".join(lines + [f"{'':12}{self.note}"] * bool(self.note))


def ratio(measure, timings, limit=None, *, of=OURS, to=None):
    """Our median over the lowest median of those named in `to`; by default, of all the others."""
    best = min(to or timings.keys() - {of}, key=lambda name: timings[name].p50_ms)
    return Row(measure, timings[of].p50_ms / timings[best].p50_ms, f"× {best}", limit, timings)
