"""The subtype study: learn on arrays, then call frozen and formalin-fixed tumours by qPCR."""

from __future__ import annotations

import numpy as np
import pandas as pd

from sigengine.arrays import Floats, stream

STUDY = """\
# Four subtypes, learned on arrays and called by qPCR. All data here are simulated.
# Run it with: sigengine run study.toml
name = "subtypes"
seed = 0

[outcome]
column = "subtype"
classes = ["luminal", "her2", "basal", "normal-like"]
# With no labels, use cluster = { k = 4 } in place of both lines, and labelled = false on the other cohorts.

[cohorts.arrays]                  # the training cohort
samples = "array_samples.tsv"     # IDs in the first column; paths start at this file's folder
assays.array = { path = "arrays.tsv.gz", scale = "log2" }

[cohorts.frozen]
role = "validation"
samples = "tumours.tsv"
adapt = { method = "dwd" }        # fitted on these samples without their labels, then frozen; on = "COHORT" uses others

[cohorts.frozen.assays.qpcr]
path = "frozen_cq.csv"
scale = "cq"
primers = "dilutions.csv"         # a target whose primers fail is left out
qpcr = { references = ["HK1", "HK2", "HK3", "HK4", "HK5"], calibrator = "calibrator", efficiency = 1.89 }

[cohorts.fixed]                   # the same tumours, formalin-fixed
role = "validation"
samples = "tumours.tsv"
adapt = { method = "dwd" }

[cohorts.fixed.assays.qpcr]
path = "fixed_cq.csv"
scale = "cq"
primers = "dilutions.csv"
qpcr = { references = ["HK1", "HK2", "HK3", "HK4", "HK5"], calibrator = "calibrator", efficiency = 1.89 }

[models.centroid]
kind = "centroid"
distance = "euclidean"            # or "spearman"
shared_features = true            # choose only among genes that qPCR measures too

[models.pam]
kind = "pam"
shared_features = true
# no_call_margin = 0.2            # no call unless the best class leads by this much probability

[agreement.preparation]           # gene by gene, frozen against fixed
x = "frozen"
y = "fixed"

[validation]
folds = 5
repeats = 10
permutations = 199
"""
CLASSES = np.array(["luminal", "her2", "basal", "normal-like"])


def simulate() -> dict[str, pd.DataFrame | str]:
    rng = stream(0, "subtypes preset")
    genes = pd.Index([f"GENE{number:04d}" for number in range(1, 1394)], name="feature")
    centroids = rng.normal(0, 0.7, (len(genes), len(CLASSES))) * (np.arange(len(genes)) < 200)[:, None]
    targets = [*genes[:45], *(f"HK{number}" for number in range(1, 6))]

    def tumours(prefix: str, sizes: list[int]) -> tuple[Floats, pd.DataFrame]:
        subtype = np.repeat(np.arange(len(CLASSES)), sizes)
        ids = [f"{prefix}{number:03d}" for number in range(1, len(subtype) + 1)]
        values = centroids[:, subtype] + rng.normal(0, 1, (len(genes), len(ids)))
        return values, pd.DataFrame({"sample": ids, "subtype": CLASSES[subtype]})

    arrays, array_sheet = tumours("A", [64, 23, 28, 9])
    truth, sheet = tumours("T", [18, 6, 8, 3])
    truth = np.vstack([truth[:45], rng.normal(0, 0.2, (5, len(sheet)))])
    calibrator, offset = rng.uniform(20, 26, (len(targets), 1)), rng.normal(0, 1.5, (len(targets), 1))

    def plates(damage: float) -> pd.DataFrame:
        loss = damage * rng.uniform(1, 4, (len(targets), 1)) + rng.normal(0, 0.5 + damage, len(sheet))
        log2 = truth + offset - loss + rng.normal(0, 0.15 + 0.4 * damage, truth.shape)
        cq = pd.DataFrame(calibrator - log2 / np.log2(1.89), targets, sheet["sample"]).assign(calibrator=calibrator)
        wells = cq.rename_axis(index="Target").reset_index().melt("Target", var_name="Sample", value_name="Cq")
        wells = wells.loc[wells.index.repeat(2)]
        return wells.assign(Cq=(wells["Cq"] + rng.normal(0, 0.1, len(wells))).round(2))

    amounts = np.array([0.1, 1, 10, 100])
    slope = np.where(np.arange(len(targets)) == 44, -4.6, -3.6)[:, None]  # one primer pair is poor
    series = (calibrator + slope * np.log10(amounts / 10) + rng.normal(0, 0.05, (len(targets), 4))).round(2)
    dilutions = pd.DataFrame(series, targets, amounts).assign(blank="Undetermined").rename(columns={"blank": 0})
    return {
        "arrays.tsv.gz": pd.DataFrame(arrays.round(3), genes, array_sheet["sample"]).reset_index(),
        "array_samples.tsv": array_sheet,
        "tumours.tsv": sheet,
        "frozen_cq.csv": plates(0),
        "fixed_cq.csv": plates(1),
        "dilutions.csv": dilutions.reset_index(names="target").melt("target", var_name="input", value_name="cq"),
    }
