"""pysubgroup's search for low NDCG, on the real values and on each permutation of them.

It runs in the peers' environment: `scan_peer.py USERS.csv PERMUTATIONS`. The fastest of its exact
algorithms is used.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
import pysubgroup as ps

from benchmarks.common import fastest

USERS = pd.read_csv(sys.argv[1], dtype={"age_range": str})
SELECTORS = ps.create_selectors(USERS, ignore=["ndcg"])


def best(algorithm: object, ndcg: np.ndarray) -> list[str]:
    task = ps.SubgroupDiscoveryTask(
        USERS.assign(ndcg=-ndcg),
        ps.NumericTarget("ndcg"),
        SELECTORS,
        ps.StandardQFNumeric(0.5),
        result_set_size=1,
        depth=2,
        constraints=[ps.MinSupportConstraint(10)],
    )
    _, subgroup, *_ = algorithm.execute(task).results[0]
    return [str(selector.attribute_value) for selector in subgroup.selectors]


if __name__ == "__main__":
    ndcg, rng = USERS["ndcg"].to_numpy(), np.random.default_rng(0)
    algorithms = [ps.Apriori(), ps.DFS(), ps.SimpleDFS(), ps.BestFirstSearch()]
    algorithm = min(algorithms, key=lambda a: fastest(lambda: best(a, rng.permutation(ndcg)), 3)[0])
    start = time.perf_counter()
    found = best(algorithm, ndcg)
    for _ in range(int(sys.argv[2])):
        best(algorithm, rng.permutation(ndcg))
    print(json.dumps({"seconds": time.perf_counter() - start, "best": found}))
