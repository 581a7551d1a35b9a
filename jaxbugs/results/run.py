"""How a fit was made."""

from dataclasses import dataclass, field

from jaxbugs.model.factors import Factors, Labeller
from jaxbugs.version import __version__


@dataclass(frozen=True)
class Run:
    kernel: str
    device: str
    seed: int
    warmup: int  # transitions of each chain before the first kept one
    thin: int
    evaluations: int  # of the density, by all chains together
    restarts: int  # of chains that were stranded in warm-up
    fingerprint: str  # these three are the model's `Identity`
    density_fingerprint: str
    fingerprint_scope: str
    parameters: tuple[str, ...]
    observed: tuple[str, ...]
    reported: tuple[str, ...]
    first_index: int  # of labels: 1 for a BUGS model
    widening: int  # doublings of the cut-offs of summed counts
    factors: Factors = field(default_factory=dict)
    added: tuple[str, ...] = ()  # quantities that were derived afterwards
    interrupted: bool = False
    states: tuple[str, ...] = ()  # the blocks of discrete states, in the model's order
    methods: tuple[str, ...] = ()  # for discrete states, which the compiler was free to use
    release: str = __version__  # of the jaxbugs that made it

    @property
    def is_current(self) -> bool:
        """Whether this release made it, and recorded fingerprints of its model."""
        return self.release == __version__ and bool(self.fingerprint_scope)

    @property
    def is_bugs(self) -> bool:
        return self.first_index == 1

    @property
    def labeller(self) -> Labeller:
        return Labeller(self.factors, self.first_index)
