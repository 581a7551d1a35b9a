"""A model: parameter declarations and pure JAX functions, not yet joined to any data."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbugs.errors import InputError
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.distributions.foreign import as_distribution
from jaxbugs.model.factors import Factors
from jaxbugs.model.states import Alarm, StateRange, States
from jaxbugs.model.supports import Support
from jaxbugs.model.values import Data, Lookup

if TYPE_CHECKING:
    from jaxbugs.model.binding import BoundModel

Values = Mapping[str, Array]


class Request(NamedTuple):
    """What is wanted of a model that is compiled for its data. One that is written in Python needs none of it."""

    monitor: tuple[str, ...] | None = None
    varying: tuple[str, ...] = ()  # covariates that will be given new values
    # Or "conditional" on the discrete states; "prior" or "joint" to simulate; or "replicate", which is conditional but
    # reports a replicate of the one monitored response, from states that are drawn afresh.
    view: str = "target"
    widening: int = 0  # doublings of the cut-offs of counts
    methods: tuple[str, ...] | None = None  # those that may be used for discrete states; unset, all


class Traits(NamedTuple):
    """What a compiler knows of the model that it made."""

    first_index: int = 0  # of labels
    reported: tuple[str, ...] | None = None
    places: tuple[tuple[str, str], ...] = ()  # in the text, of parameters and entries of the likelihood
    remark: str = ""  # on the likelihood
    is_checked: bool = False  # against its data
    has_steps: bool = False  # so its density may jump
    alarms: tuple[Alarm, ...] = ()


class Specialised(NamedTuple):
    model: "Model"
    data: Data
    warnings: list[str]
    translate_inits: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    factors: Factors  # those that it has turned into codes itself
    methods: tuple[str, ...] = ()  # that were open to it for discrete states
    state_ranges: Mapping[str, StateRange] = {}  # of each block of states
    must_be_numbers: Mapping[str, np.ndarray] = {}  # the cells of derived quantities in which a NaN is a fault


class Lengths(NamedTuple):
    """Those that differ among the data sets of a batch, each with its value in every one."""

    axes: dict[tuple[str, int], tuple[int, ...]]  # by entry and axis
    counts: dict[str, tuple[int, ...]]  # entries such as N, which go with the length of some axis


class Declaration(NamedTuple):
    """What is said of one parameter, given the values of the earlier ones."""

    support: Support
    prior: Distribution | None
    reads_parameters: bool


@dataclass(frozen=True, eq=False)
class Model:
    """The target density is the sum of the priors in `params`, `log_density` and `likelihood`.

    Args:
        params: for each name a support, a prior, or a function `(p, data)` of earlier parameters that returns one.
        log_density: `(p, data)` to a scalar, on the natural scale. Jacobians are added for you.
        likelihood: `(p, data)` to a dict from a name in the data to its distribution, or from any name to an array
            of pointwise log-likelihoods.
        derived: `(p, data)`, or `(p, data, key)` for random ones, to a dict of further quantities to report.
    """

    params: Mapping[str, Any]
    log_density: Callable[[Values, Values], Array] | None = None
    likelihood: Callable[[Values, Values], Mapping[str, Any]] | None = None
    derived: Callable[..., Values] | None = None
    _: KW_ONLY
    states: States | None = field(default=None, repr=False)
    # `(p, data)` to whether each of `traits.alarms` holds.
    alarms: Callable[[Values, Values], Values] | None = field(default=None, repr=False)
    # For a parameter declared by a bare support, `(p, data, seed)` to a distribution by which to scatter its starts.
    guides: Mapping[str, Callable[[Values, Values, Array], Distribution]] = field(default_factory=dict, repr=False)
    traits: Traits = field(default=Traits(), repr=False)
    _bind: ClassVar[Callable[..., "BoundModel"]]  # set by the package, since binding builds on this class

    def __post_init__(self) -> None:
        if not isinstance(self.params, Mapping) or not self.params:
            raise InputError('params must be a dict with at least one entry, such as {"mu": jb.real()}.')
        if not all(isinstance(name, str) and name for name in self.params):
            raise InputError(f"The names in params must be text, but they are {list(self.params)}.")
        object.__setattr__(self, "params", dict(self.params))
        for role in ("log_density", "likelihood", "derived"):
            if getattr(self, role) is not None and not callable(getattr(self, role)):
                raise InputError(f"{role} must be a function of (p, data), not {type(getattr(self, role)).__name__}.")

    def bind(self, data: Any = None) -> "BoundModel":
        """Check the data against the model, and settle every shape."""
        return Model._bind(self, data)

    def select_data(self, data: Any) -> Any:
        """The part of the user's data that is meant for this model."""
        return data

    def specialise(self, data: Data, request: Request) -> Specialised:
        """The pure functions for these data, and the arrays that they read."""
        return Specialised(self, data, [], dict, {})

    def source_digest(self, given: frozenset[str] | None = None) -> str | None:
        """A digest of its text, or of the part that defines the density of the variables `given`.

        A model in Python has none, since its functions may read anything.
        """
        return None

    def index_names(self) -> list[str]:
        """The names that its text uses as indices. A model in Python has no text."""
        return []

    def explain_zero_density(self, data: Data, p: Mapping[str, np.ndarray]) -> str | None:
        """Why the density is 0 at these parameters, in the terms of its text."""
        return None

    # A compiled model folds data into constants, so these three answer from its text what no trace can show.

    def defined_among(self, data: Data) -> set[str]:
        """The entries of the data that are nodes of its text, and not covariates."""
        return set()

    def obstacle_to_padding(self, data: Data, lengths: Lengths, reported: Collection[str]) -> str | None:
        """What in its text padding could change, if anything."""
        return "the model has no text to prove it from"

    def row_covariates(self, data: Data, response: str, given: Collection[str]) -> list[str]:
        """The covariates that its text reads for each row of a response, where the `given` ones have those rows."""
        return []

    def declare(self, name: str, earlier: Values, data: Values) -> Declaration:
        declared, seen = self.params[name], Lookup(f"parameter, among those declared before {name!r}, named", earlier)
        is_ours = getattr(declared, "__module__", "") == Support.__module__
        if isinstance(declared, type) or (is_ours and callable(declared)):
            raise InputError(f"Call {declared.__name__} in the declaration of {name!r}: {declared.__name__}(...).")
        if callable(declared) and not hasattr(declared, "log_prob"):
            declared = declared(seen, data)
        if isinstance(declared, Support):
            return Declaration(declared, None, bool(seen.read))
        prior = as_distribution(name, declared)
        if prior is None:
            raise InputError(f"{name!r} must be declared by a support or a distribution, not {declared!r}.")
        if prior.support.is_discrete:
            raise InputError(
                f"The parameter {name!r} is discrete ({type(prior).__name__}), and only continuous ones can be "
                "sampled. Sum it out in the likelihood, as dist.Mixture does, or write the model in BUGS."
            )
        return Declaration(prior.support, prior, bool(seen.read))

    def extra_log_density(self, p: Values, data: Values) -> Array:
        if self.log_density is None:
            return jnp.zeros(())
        total = self.log_density(Lookup("parameter", p), data)
        if total is None or jnp.shape(total) != ():
            found = "nothing" if total is None else f"shape {jnp.shape(total)}"
            raise InputError(
                f"log_density must return one number, but returned {found}. Sum it, or give pointwise values as "
                "likelihood=."
            )
        return total

    def likelihood_entries(self, p: Values, data: Values) -> Mapping[str, Any]:
        return {} if self.likelihood is None else as_named("likelihood", self.likelihood(Lookup("parameter", p), data))


def as_named(role: str, result: Any) -> Mapping[str, Any]:
    if not isinstance(result, Mapping) or not all(isinstance(name, str) for name in result):
        raise InputError(f'{role} must return a dict with names as keys, such as {{"y": ...}}.')
    return result


def derive(
    function: Callable[..., Values] | None, p: Values, data: Values, key: Callable[[], Array]
) -> dict[str, Array]:
    """Evaluate a `derived` function. The key is made only if the function takes one."""
    if function is None:
        return {}
    random = {"key": key()} if "key" in inspect.signature(function).parameters else {}
    quantities = as_named("derived", function(Lookup("parameter", p), data, **random))
    if clashes := [name for name in quantities if name in p]:
        raise InputError(f"The derived quantity {clashes[0]!r} has a name that is already in use.")
    return {name: jnp.asarray(value) for name, value in quantities.items()}
