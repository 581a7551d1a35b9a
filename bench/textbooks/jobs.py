"""The textbook jobs, and how a run chooses among them."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from oracles.examples import SHARED

TEXTBOOKS = SHARED / "textbooks"
HELD_OUT = "held-out"

type Job = dict[str, Any]  # an entry of index.json


def text_of(name: str) -> str:
    return (TEXTBOOKS / name / "model.bug").read_text("utf-8", errors="replace")


def all_jobs() -> list[Job]:
    """Each with its `turn` in its family, in an order that has nothing to do with the books'."""
    jobs = json.loads((TEXTBOOKS / "index.json").read_text("utf-8"))
    jobs.sort(key=lambda job: hashlib.sha256(job["id"].encode()).digest())
    for job in jobs:
        family = [other for other in jobs if other["family"] == job["family"]]
        turn = family.index(job)
        job |= {"turn": (turn + 0.5) / len(family), HELD_OUT: turn % 4 == 3}
    return sorted(jobs, key=lambda job: job["turn"])


def choose(wanted: Sequence[str]) -> list[Job]:
    """By ids, families and "held-out"; a number keeps so many, with each family in proportion.

    A quarter of each family is set aside from tuning, and comes only by its id or by "held-out".
    """
    jobs = all_jobs()
    sizes = [int(word) for word in wanted if word.isdigit()]
    names = {word for word in wanted if not word.isdigit()}
    if unknown := names.difference([HELD_OUT], *((job["id"], job["family"]) for job in jobs)):
        raise SystemExit(f"There is no job or family {min(unknown)} in {TEXTBOOKS}.")

    def is_wanted(job: Job) -> bool:
        if job["id"] in names:
            return True
        return HELD_OUT in names if job[HELD_OUT] else not names or job["family"] in names

    return list(filter(is_wanted, jobs))[: min(sizes, default=None)]
