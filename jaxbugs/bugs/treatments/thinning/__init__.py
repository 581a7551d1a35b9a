"""Sums out, in closed form, counts that the data see only as the trials of binomial counts, as in an N-mixture.

An *abundance* is Poisson or negative binomial. It may lie below one *switch*, a two-valued state such as a
zero-inflation's, which is summed over directly. It may be seen through *available* counts, each a binomial share of it
that one visit thins again, as under temporary emigration. `scheme` recognises all that, and `summing` builds the sums.
"""

from jaxbugs.bugs.lowering.treatment import Treatment
from jaxbugs.bugs.states.latents import Latent
from jaxbugs.bugs.treatments.thinning.scheme import offer
from jaxbugs.bugs.treatments.thinning.summing import sum_out


def _describe(latent: Latent) -> str:
    return f"summed out{' in closed form' * latent.is_only_thinned}, then drawn back"


TREATMENT = Treatment(name="thinning", is_sampled=False, offer=offer, lower=sum_out, describe=_describe)
