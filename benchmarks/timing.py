"""Timing helpers. Import this first: it pins the numerical libraries to one thread and their best kernels."""

import os
import time

for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
for _name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"):
    os.environ[_name] = "1"


def best(work, repeats=5):
    """The least wall time of several calls, after one to warm up if there are several."""
    times = []
    for _ in range(repeats + (repeats > 1)):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[-repeats:])


def report(job, ours, rival, theirs, target=None):
    verdict = "" if target is None else f"{target}x: {'met' if theirs / ours >= target else 'MISSED'}"
    print(f"| {job} | {ours:.3g} | {rival} | {theirs:.3g} | {theirs / ours:.1f}x | {verdict} |", flush=True)
