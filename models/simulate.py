"""Writes the simulated data of the examples with discrete states, and the starting states that JAGS needs for them."""

import json
from pathlib import Path

import numpy as np
from scipy.special import expit

SITES, VISITS, SEASONS, ANIMALS = 250, 3, 10, 500


def occupancy(random):
    forest, wind = random.normal(size=SITES).round(2), random.normal(size=(SITES, VISITS)).round(2)
    z = random.binomial(1, expit(0.2 + forest))
    y = random.binomial(z[:, None], expit(-0.5 - 0.7 * wind))
    return {"nsites": SITES, "nvisits": VISITS, "forest": forest, "wind": wind, "y": y}, {"z": np.ones(SITES)}


def multispecies_occupancy(random):
    psi, p = expit(random.normal(-2, 1.5, (55, 1))), expit(random.normal(-1.5, 1, (55, 1)))
    y = random.binomial(VISITS * random.binomial(1, psi, (55, SITES)), p)
    y = np.vstack([y[y.any(1)], np.zeros((75 - y.any(1).sum(), SITES), int)])
    return {"M": 75, "nsites": SITES, "nvisits": VISITS, "y": y}, {"w": np.ones(75), "z": y > 0}


def dynamic_occupancy(random):
    z = [random.binomial(1, 0.4, SITES)]
    for _ in range(SEASONS - 1):
        z.append(random.binomial(1, np.where(z[-1], random.uniform(0.6, 0.9), random.uniform(0.1, 0.25))))
    y = random.binomial(np.transpose(z)[..., None], random.uniform(0.2, 0.5, (SEASONS, 1)), (SITES, SEASONS, VISITS))
    return {"nsites": SITES, "nseasons": SEASONS, "nvisits": VISITS, "y": y}, {"z": y.max(-1)}


def n_mixture(random):
    forest, wind = random.normal(size=SITES).round(2), random.normal(size=(SITES, VISITS)).round(2)
    y = random.binomial(random.poisson(np.exp(1.5 + 0.5 * forest))[:, None], expit(-0.5 - 0.7 * wind))
    return {"nsites": SITES, "nvisits": VISITS, "forest": forest, "wind": wind, "y": y}, {"N": y.max(1) + 1}


def _histories(random, phi, p):
    first, years = np.sort(random.integers(1, SEASONS, ANIMALS))[:, None], np.arange(1, SEASONS + 1)
    alive = np.cumprod((years <= first) | (random.random((ANIMALS, SEASONS)) < phi), 1) * (years > first)
    y = random.binomial(alive, p) + (years == first)
    data = {"nanimals": ANIMALS, "nyears": SEASONS, "first": first.ravel(), "y": y}
    return data, {"z": np.where(years > first, 1, np.nan)}


def cjs(random):
    return _histories(random, random.uniform(0.6, 0.85, SEASONS), 0.4)


def multistate(random):
    moves = np.array([[0.8 * 0.7, 0.8 * 0.3, 0.2], [0.7 * 0.4, 0.7 * 0.6, 0.3], [0, 0, 1]])
    first, z = np.sort(random.integers(1, SEASONS, ANIMALS)), random.integers(0, 2, ANIMALS)
    y = np.full((ANIMALS, SEASONS), 3)
    for year in range(1, SEASONS + 1):
        z = np.where(year > first, random.multinomial(1, moves[z]).argmax(1), z)
        is_seen = (year == first) | ((year > first) & (random.random(ANIMALS) < np.array([0.6, 0.4, 0])[z]))
        y[is_seen, year - 1] = z[is_seen] + 1
    starts = np.where(np.arange(1, SEASONS + 1) > first[:, None], np.where(y == 3, 1, y), np.nan)
    return {"nanimals": ANIMALS, "nyears": SEASONS, "first": first, "y": y}, {"z": starts}


def integrated_population(random):
    sizes = [120]
    for _ in range(SEASONS - 1):
        sizes.append(random.poisson(0.42 * sizes[-1]) + random.binomial(sizes[-1], 0.6))
    data, starts = _histories(random, 0.6, 0.5)
    nests = random.integers(20, 40, SEASONS)
    data |= {"count": random.poisson(sizes), "nests": nests, "young": random.poisson(0.42 * nests)}
    return data, starts | {"recruits": np.full(SEASONS, 50), "survivors": np.full(SEASONS, 70)}


def spatial_capture_recapture(random):
    side, nights, augmented = 8, 10, 150
    traps = np.array([(x, y) for x in range(2, 7) for y in range(2, 7)], float)
    centres = random.uniform(0, side, (60, 2))
    y = random.binomial(nights, 0.15 * np.exp(-((centres[:, None] - traps) ** 2).sum(-1) / (2 * 0.6**2)))
    y = np.vstack([y[y.any(1)], np.zeros((augmented - y.any(1).sum(), len(traps)), int)])
    starts = np.where(y.any(1, keepdims=True), y @ traps / np.maximum(y.sum(1, keepdims=True), 1), 0.5)
    data = {"M": augmented, "side": side, "ntraps": len(traps), "nnights": nights, "traps": traps, "y": y}
    return data, {"z": np.ones(augmented), "s": starts, "sigma": 1}


def distance_sampling(random):
    halfwidth, augmented = 100, 400
    distances = random.uniform(0, halfwidth, 200).round(1)
    seen = distances[random.random(200) < np.exp(-(distances**2) / (2 * 35**2))]
    distance = np.append(seen, np.full(augmented - len(seen), np.nan))
    data = {"M": augmented, "halfwidth": halfwidth, "distance": distance, "y": np.isfinite(distance).astype(int)}
    return data, {"z": data["y"]}


def dail_madsen(random):
    sites, years = 50, 5
    sizes = [random.poisson(4, sites)]
    for _ in range(years - 1):
        sizes.append(random.binomial(sizes[-1], 0.7) + random.poisson(1.3, sites))
    y = random.binomial(np.transpose(sizes)[..., None], 0.6, (sites, years, VISITS))
    first = np.full((sites, years), np.nan)
    first[:, 0] = y.max((1, 2)) + 1
    starts = {"N": first, "survivors": np.zeros((sites, years - 1)), "recruits": y.max(2)[:, 1:] + 1}
    return {"nsites": sites, "nyears": years, "nvisits": VISITS, "y": y}, starts


SIMULATORS = (
    occupancy,
    multispecies_occupancy,
    dynamic_occupancy,
    n_mixture,
    cjs,
    multistate,
    integrated_population,
    spatial_capture_recapture,
    distance_sampling,
    dail_madsen,
)


def simulate(name):
    return next(simulator for simulator in SIMULATORS if simulator.__name__ == name)(np.random.default_rng(1))


if __name__ == "__main__":
    for name in (simulator.__name__ for simulator in SIMULATORS):
        data = {key: np.asarray(value).tolist() for key, value in simulate(name)[0].items()}
        (Path(__file__).parent / name / "data.json").write_text(json.dumps(data, separators=(",", ":")) + "\n")
