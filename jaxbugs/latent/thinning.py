"""The sum over a count that is seen only through binomial counts, in closed form (Haines, 2016, for the Poisson).

Visit j finds y[j] of N animals, each with probability p[j], and q is the product of the 1 - p[j]. As a function of N,
the likelihood is q ** N times a product of falling factorials N (N - 1) ... (N - y[j] + 1). That product is a sum of
single falling factorials, of orders from the *largest* count up to the counts' total, with positive coefficients that
depend on the data alone. The expectation of each is a factorial moment, which is known for a Poisson or negative
binomial N. So the sum has no cut-off, and its cost does not depend on the abundance.

The order is itself a state: the number of distinct animals that were ever seen. Given it, those never seen follow the
prior's family, which is how N is drawn back. Arrays are (site,), and a series is (order - largest, site).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.latent.chains import log_sum
from jaxbugs.model.distributions.discrete import Binomial, NegativeBinomial, Poisson
from jaxbugs.model.special import log_gamma, log_rising, log_with_flat_zero, times_log, times_log_complement

_LEAST_LOG = -1e4  # stands for the log of 0 in a power, where 0 * -inf would be NaN


class Sites(NamedTuple):
    mean: jax.Array  # of N's prior
    size: jax.Array | None  # of a negative binomial prior; None for a Poisson
    log_miss: jax.Array  # log q
    largest: AnyArray
    log_coefficients: AnyArray  # a series, relative to its first; -inf beyond a site's total


class Availability(NamedTuple):
    """Counts (count,) that are each a binomial share of an N, and that one visit thins again.

    Two thinnings are one, with the product of their probabilities.
    """

    share: jax.Array
    detection: jax.Array  # 0 where the visit was not made
    seen: AnyArray


def log_miss_through(available: Availability) -> jax.Array:
    return times_log_complement(jnp.ones(()), available.share * available.detection)


def log_visit_through(available: Availability, abundance: AnyArray) -> jax.Array:
    """The log-likelihood of the visit at this N, less that at an available count of just those seen."""
    missed = abundance - available.seen
    ways = log_gamma(abundance + 1) - log_gamma(missed + 1) - log_gamma(available.seen + 1)
    all_available = times_log(available.seen, available.share)
    return ways + all_available + times_log_complement(missed, available.share * available.detection)


def draw_available(available: Availability, abundance: jax.Array, key: jax.Array) -> jax.Array:
    there_but_missed = available.share * (1 - available.detection)
    missed = there_but_missed + (1 - available.share)
    chance = there_but_missed / jnp.where(missed > 0, missed, 1)
    return available.seen + Binomial(abundance - available.seen, chance).sample(key)


def log_coefficients(counts: np.ndarray, orders: int) -> np.ndarray:
    """The series, of this many `orders`, for whole `counts` (site, visit) with 0 for a visit that was not made.

    With N_k the falling factorial of order k, (N - t) N_k = N_(k + 1) + (k - t) N_k. Starting from the largest count's
    own, the factors of the other visits are multiplied in one at a time. Each t is below k, so nothing cancels.
    """
    histories, history_of_site = np.unique(np.sort(counts, 1).astype(int), axis=0, return_inverse=True)
    largest, others = histories[:, -1:], histories[:, :-1]
    series = np.full((len(histories), orders), -np.inf)
    series[:, 0] = 0
    for visit in range(others.shape[1]):
        factors_so_far = others[:, :visit].sum(1)
        for root in range(others[:, visit].max()):
            busy = np.flatnonzero(others[:, visit] > root)
            length = factors_so_far[busy].max() + root + 1
            before = series[busy, :length]
            series[busy, :length] = before + np.log(largest[busy] + np.arange(length) - root)
            series[busy, 1 : length + 1] = np.logaddexp(series[busy, 1 : length + 1], before)
    return (series - series[:, :1])[history_of_site].T


def log_marginal(sites: Sites) -> jax.Array:
    """The log of the sum over N, less the log-likelihood of the visits at N = largest."""
    seen_mean = sites.mean * -jnp.expm1(sites.log_miss)
    first = times_log(sites.largest, _scaled_mean(sites)) - log_gamma(sites.largest + 1)
    if sites.size is None:
        first -= seen_mean
    else:
        first += log_rising(sites.size, sites.largest) - sites.size * jnp.log1p(seen_mean / sites.size)
    return first + log_sum(_log_terms(sites))


def draw_abundance(sites: Sites, key: jax.Array) -> jax.Array:
    order_key, unseen_key = jax.random.split(key)
    running_total = jnp.cumsum(jax.nn.softmax(_log_terms(sites), 0), 0)
    lot = jax.random.uniform(order_key, sites.mean.shape) * running_total[-1]
    seen = sites.largest + jnp.sum(running_total <= lot, 0)

    unseen_rate = _scaled_mean(sites) * jnp.exp(sites.log_miss)
    if sites.size is None:
        return seen + Poisson(unseen_rate).sample(unseen_key)
    size = sites.size + seen
    return seen + NegativeBinomial(size * unseen_rate, size).sample(unseen_key)


def _scaled_mean(sites: Sites) -> jax.Array:
    """What each further order multiplies a moment by, besides q and a negative binomial's rising size."""
    if sites.size is None:
        return sites.mean
    return sites.mean / (sites.size - sites.mean * jnp.expm1(sites.log_miss))


def _log_terms(sites: Sites) -> jax.Array:
    """The series of terms, relative to its first."""
    further = np.arange(len(sites.log_coefficients), dtype=float)[:, None]
    log_ratio = jnp.maximum(log_with_flat_zero(_scaled_mean(sites)) + sites.log_miss, _LEAST_LOG)
    terms = sites.log_coefficients + further * log_ratio
    return terms if sites.size is None else terms + log_rising(sites.size + sites.largest, further)
