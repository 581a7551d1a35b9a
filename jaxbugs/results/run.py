"""How a fit was made, and how its elements are named."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from jaxbugs.errors import join_label
from jaxbugs.model.factors import Factors


@dataclass(frozen=True)
class Run:
    kernel: str
    device: str
    seed: int
    warmup: int  # transitions of each chain before the first kept one
    thin: int
    evaluations: int  # of the density, by all chains together
    restarts: int  # of chains that were stranded in warm-up
    fingerprint: str  # of the traced model
    parameters: tuple[str, ...]
    observed: tuple[str, ...]
    reported: tuple[str, ...]
    first_index: int  # of labels: 1 for a BUGS model
    widening: int  # doublings of the cut-offs of summed counts
    factors: Factors = field(default_factory=dict)
    added: tuple[str, ...] = ()  # quantities that were derived afterwards
    interrupted: bool = False

    def axis_labels(self, name: str, axis: int, places: Sequence[int]) -> list[str]:
        """A factor's labels where one indexes this axis of a quantity, and otherwise numbers."""
        levels = next((f["levels"] for f in self.factors.values() if axis in f["axes"].get(name, ())), [])
        return [levels[place] if place < len(levels) else str(place + self.first_index) for place in places]

    def label(self, name: str, index: Sequence[int]) -> str:
        return join_label(name, [self.axis_labels(name, axis, [place])[0] for axis, place in enumerate(index)])
