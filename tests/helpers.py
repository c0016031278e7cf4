"""Simulated cohorts and small studies."""

import socket
import time
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd

import sigengine
from sigengine.models.training import Matrix, Training
from sigengine.outcome import Outcome

ROOT = Path(__file__).resolve().parent.parent
OUTCOME = {"column": "status", "positive": "case", "negative": "control"}
QUICK = {"repeats": 2, "permutations": 0}
TOY = np.array([[1, 2, 3, 5, 6, 7], [2, 4, 3, 3, 5, 4], [5, 3, 4, 4, 1, 2]], float)
STUDY_FILE = """\
name = "demo"
[cohorts.main]
samples = "samples.tsv"
assays.rna = { path = "values.tsv", scale = "log2" }
[outcome]
column = "status"
positive = "case"
negative = "control"
[models.panel]
kind = "panel"
screen = { top = 6 }
[validation]
repeats = 2
permutations = 39
"""


def fixture(name):
    return pd.read_csv(ROOT / "tests" / "fixtures" / f"{name}.tsv", sep="\t", index_col=0)


def as_frame(values, prefix="s"):
    values = np.asarray(values, float)
    rows, columns = values.shape
    return pd.DataFrame(values, [f"g{i:03d}" for i in range(rows)], [f"{prefix}{i:03d}" for i in range(columns)])


def simulate(seed=0, features=30, samples=60, effect=1.5, prefix="s", classes=("control", "case")):
    """Noise about 8, in which each class after the first raises its own five features."""
    rng, codes = np.random.default_rng(seed), np.arange(samples) % len(classes)
    raised = (np.arange(features)[:, None] // 5 + 1) == codes
    values = as_frame(rng.normal(8, 1, (features, samples)) + effect * raised, prefix)
    return values, pd.DataFrame({"status": np.array(classes)[codes]}, values.columns.rename("sample"))


def cohort(values, samples, scale="log2", assay=None, **keys):
    return {"samples": samples, "assays": {"rna": {"path": values, "scale": scale, **(assay or {})}}, **keys}


def run(cohorts, models=None, store="store", workers=1, **keys):
    keys = {"name": "demo", "outcome": OUTCOME, "validation": QUICK, **keys}
    return sigengine.run(sigengine.Study(cohorts=cohorts, models=models or {}, **keys), store, workers=workers)


def write_study(values=None, samples=None, text=STUDY_FILE):
    if values is None:
        values, samples = simulate()
    values.to_csv("values.tsv", sep="\t", index_label="feature")
    samples.to_csv("samples.tsv", sep="\t")
    Path("study.toml").write_text(text)
    return values, samples


def figure(result, estimate, metric, **keys):
    table = result.table("performance")
    rows = table[(table["estimate"] == estimate) & (table["metric"] == metric) & table["stratum"].isna()]
    for key, value in keys.items():
        rows = rows[rows[key] == value]
    (value,) = rows["value"]
    return value


def training_of(values, codes, subjects=None, seed=0):
    values, codes = as_frame(values), np.asarray(codes)
    outcome = Outcome(codes, tuple(f"class{code}" for code in range(codes.max() + 1)))
    subjects = np.arange(len(codes)) if subjects is None else subjects
    return Training(Matrix.of(values.to_numpy(), values.index), np.arange(len(codes)), outcome, subjects, seed)


def assert_same_tables(a, b):
    assert a.tables == b.tables
    for name in a.tables:
        pd.testing.assert_frame_equal(a.table(name), b.table(name), check_exact=True, obj=name)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(url, process, seconds=120):
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        try:
            return urllib.request.urlopen(url, timeout=2).close()
        except OSError:
            time.sleep(0.3)
    raise AssertionError(f"nothing came up at {url}")
