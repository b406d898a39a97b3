"""Small synthetic inputs and helpers that several test folders share."""

import os

import numpy as np
import pandas as pd
from scipy.stats import binom

from fairrec.audit.spec import Spec, parse
from fairrec.data.demo import demo_frames
from fairrec.data.groups import Groups
from fairrec.data.training import Pairs, Training
from fairrec.disclosure import publish
from fairrec.hosting.jobs import Job
from fairrec.hosting.service import Task
from fairrec.models.scorer import Factors
from fairrec.reading.tables import read_table
from fairrec.steps.step import assemble, validate_by_refitting

YEAR = {"column": "year", "cuts": [1990]}


def small_frames(biased=True, seed=0):
    """Copies, so that a test may change them."""
    return {name: frame.copy() for name, frame in demo_frames(biased, seed, 150, 90).items()}


def training(users=30, items=20, density=0.4, groups=2, level="item", seed=0, **more):
    """Random ratings with a taste and a difference between groups."""
    rng = np.random.default_rng(seed)
    user, item = (a.astype(np.int32) for a in np.nonzero(rng.random((users, items)) < density))
    units = {"user": users, "item": items, "rating": len(user)}[level]
    codes = rng.permutation(np.arange(units) % groups).astype(np.int16)
    group = codes[{"user": user, "item": item, "rating": np.arange(len(user))}[level]]
    logit = 2 * rng.normal(size=users)[user] * rng.normal(size=items)[item] + (group == 0) - 0.3
    rows = Pairs(user, item, logit + rng.logistic(size=len(user)) > 0, group)
    labels = tuple(f"g{n}" for n in range(groups))
    return Training(rows, users, items, Groups("g", level, labels, codes), **more)


def dense(scores):
    """A scorer with exactly these users × items scores."""
    return Factors(np.asarray(scores, np.float32), np.eye(np.shape(scores)[1], dtype=np.float32))


def stepped(scorer, steps, data, size):
    return assemble(lambda _: scorer, steps, size, validate_by_refitting, data)


def seen_matrix(data):
    seen = np.zeros((data.n_users, data.n_items), bool)
    seen[data.rows.user, data.rows.item] = True
    return seen


def value(audit, system, metric, group=""):
    return audit.result.summaries[system].value(metric, group)


def published(audit):
    """The result that a guest or a report gets."""
    return publish(audit.result, audit._auditor)


def frame(columns, *rows):
    """A literal table: `frame("user item", "a 1", "b 2")`."""
    return pd.DataFrame([row.split() for row in rows], columns=columns.split())


def upload(service, visitor, frames, **tables):
    """Save these frames as a visitor's audit."""
    spec = parse(Spec, {"data": {name: name for name in frames}} | tables)
    return service.create(visitor, spec, {name: read_table(f, name) for name, f in frames.items()})


def finish(service, visit, task=Task()):  # noqa: B008
    """Ask for a task, and wait for its value."""
    for _ in range(600):
        if not isinstance(answer := service.ask(visit, task), Job):
            return answer
        answer.finished.wait(0.3)
    raise TimeoutError


FULL_SIZE = "FAIRREC_TEST_RUNS" in os.environ
"""The manual's figures come from more runs, and more cases, than the suite can afford."""


def seeds(runs=140):
    """One seed for each run of a simulation. FAIRREC_TEST_RUNS can raise their number."""
    return range(max(runs, int(os.environ.get("FAIRREC_TEST_RUNS", 0))))


def assert_rare(what, outcomes, promised=0.05, too_high=0.12):
    """Fail unless the `outcomes`, one from each independent run, are true as rarely as promised.

    A true rate of `too_high` fails at least nine times in ten, and the `promised` one at most once
    in twenty (once in a thousand, given enough runs). With too few runs for both, this fails
    whatever the outcomes are. The rate is printed, since the manual quotes it.
    """
    outcomes = np.asarray(outcomes)
    assert outcomes.ndim == 1 and outcomes.dtype == bool, f"{what}: each run gives True or False"
    count, runs = int(outcomes.sum()), len(outcomes)
    allowed = min(binom.ppf(0.1, runs, too_high) - 1, binom.ppf(0.999, runs, promised))
    assert allowed >= binom.ppf(0.95, runs, promised), (
        f"{what}: {runs} runs are too few to tell {promised:.0%} from {too_high:.0%}"
    )
    print(measured := f"{what}: {count / runs:.1%} ({count} of {runs})")
    assert count <= allowed, f"{measured}, and at most {allowed:.0f} are allowed"


def cases(in_suite, at_full_size):
    """The parameters of a simulation. The second lot joins the first only at full size."""
    return [*in_suite, *(at_full_size if FULL_SIZE else ())]
