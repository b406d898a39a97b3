"""Metrics. To add some, write a module with `METRICS` and `measure`, and list it here."""

from collections.abc import Iterator

import numpy as np

from fairrec.metrics import accuracy, diversity, exposure, independence
from fairrec.metrics.evidence import Evidence, Measure, Metric

FAMILIES = (accuracy, independence, diversity, exposure)

METRICS: dict[str, Metric] = {m.name: m for family in FAMILIES for m in family.METRICS}


def measure(evidence: Evidence) -> Iterator[Measure]:
    """Every metric that the evidence defines. One that it does not is left out, never 0."""
    for family in FAMILIES:
        yield from (m for m in family.measure(evidence) if np.isfinite(m.estimate.value))
