"""Kernels that use lanes give the same answers on a processor with no wide instructions."""

import os
import subprocess
import sys

import numpy as np

from fairrec.models import IndependentPMF, P3alpha
from fairrec.models.candidates import Keep
from fairrec.paths import DASHBOARD
from tests.support import training


def best_scores():
    data = training(60, 300, 0.2)
    models = IndependentPMF(regularization=3), P3alpha(neighbours=5)
    return np.array([model.fit(data).top(data, Keep(5)).scores for model in models])


def test_a_generic_processor_agrees(tmp_path):
    save = f"np.save({str(tmp_path / 'scores')!r}, best_scores())"
    script = f"from tests.models.test_lanes import *; {save}"
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", script], cwd=DASHBOARD, env=generic, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "scores.npy"), best_scores(), atol=1e-4)
