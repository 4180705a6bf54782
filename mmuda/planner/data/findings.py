"""What `check` has to say."""

from dataclasses import dataclass, field
from pathlib import Path

from mmuda.io.pixel_sizes import described_span
from mmuda.planner.data.profile import DataProfile, DomainProfile
from mmuda.planner.data.reading import Reading
from mmuda.runs.record import Sample
from mmuda.utils.errors import UserError, counted, some


@dataclass
class Findings:
    """`problems` stop training and `warnings` do not. The rest is by role: source, target, val."""

    profile: DataProfile
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    sheet: Path | None = None
    samples: list[Sample] = field(default_factory=list, repr=False)
    reading: Reading = field(default_factory=Reading, repr=False)

    @property
    def classes(self) -> list[str]:
        return list(self.profile.classes)

    @property
    def sizes(self) -> dict[str, list[tuple[int, int]]]:
        """Each image's height and width."""
        return {role: list(domain.sizes) for role, domain in self.profile.domains.items()}

    @property
    def shares(self) -> dict[str, dict[str, float]]:
        return {role: dict(d.shares) for role, d in self.profile.domains.items() if d.shares}

    def samples_of(self, *roles: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.role in roles]

    def summary(self) -> str:
        """All but the problems."""
        domains = self.profile.domains.items()
        lines = [f"{role.replace('_', ' ')}: {_described(d)}" for role, d in domains if d.sizes]
        shares = {role.removesuffix("_target"): own for role, own in self.shares.items()}
        if names := list(dict.fromkeys(name for own in shares.values() for name in own)):
            width = max(map(len, names))
            lines += ["", " " * width + "".join(f"{role:>9}" for role in shares)]
            lines += [
                name.ljust(width) + "".join(f"{own.get(name, 0):9.2%}" for own in shares.values())
                for name in names
            ]
        lines += [
            "",
            *self.reading.reasons.values(),
            *(f"Warning: {warning}" for warning in self.warnings),
        ]
        return "\n".join([*lines, *([f"Contact sheet: {self.sheet}"] if self.sheet else [])])

    def refuse_problems(self) -> None:
        if self.problems:
            count = f"{counted(len(self.problems), 'problem')} in the data:"
            raise UserError("\n  ".join([count, *self.problems]))


def _described(domain: DomainProfile) -> str:
    sizes = dict.fromkeys(f"{w}×{h}" for h, w in (min(domain.sizes), max(domain.sizes)))
    lines = [f"{counted(len(domain.sizes), 'image')}, {' to '.join(sizes)}"]
    if domain.pixel_sizes:
        lines[0] += f", with pixels of {described_span(domain.pixel_sizes)}"
    for scaling in dict.fromkeys(domain.scalings):
        if scaling.by_volume:
            lines.append("  Each volume is scaled by its own values, as MRI needs.")
        if not scaling.is_plain and scaling.by_volume != scaling.bands:
            rows = zip(scaling.bands, scaling.low, scaling.high, strict=True)
            limits = (row for row in rows if row[0] not in scaling.by_volume)
            ranges = some((f"band {b} from {low:g} to {high:g}" for b, low, high in limits), 16)
            lines.append(f"  {scaling.dtype} values, black to white: {ranges}")
        if scaling.nodata is not None:
            lines.append(f"  Pixels of the value {scaling.nodata:g} have no data.")
    return "\n".join(lines)
