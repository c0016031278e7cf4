"""The count-comparison study: sensitive against resistant cells."""

from __future__ import annotations

import numpy as np
import pandas as pd

from sigengine.arrays import stream

STUDY = """\
# RNA-seq counts of sensitive and resistant cells. All data here are simulated.
# Run it with: sigengine run study.toml
name = "counts"
seed = 0

[cohorts.cells]
samples = "samples.tsv"           # IDs in the first column; paths start at this file's folder
assays.rna = { path = "counts.tsv.gz", scale = "counts", features = "features.tsv" }
# where = { replicate = "1" }     # one library a side: the test becomes Fisher's
# subject = "donor"               # paired or repeated samples; batch = "plate" works the same way

[outcome]
column = "condition"
positive = "resistant"
negative = "sensitive"

[compare]                         # the test follows the data: voom here, as there are replicates
by = "class"                      # a column of features.tsv: each class is analysed apart
adjust = "bh"                     # or "bonferroni", "maxt"

[count_study]                     # Poisson fit, the two-SD rule, mixtures, cluster tests, on/off genes
max_clusters = 8
min_fold_change = 1.7

[enrichment]
gene_sets = ["gene_sets.gmt"]
"""


def simulate() -> dict[str, pd.DataFrame | str]:
    rng = stream(0, "counts preset")
    genes, small = 5000, 600
    names = [f"GENE{i:04d}" for i in range(1, genes + 1)] + [f"SMALL{i:03d}" for i in range(1, small + 1)]
    mean = rng.lognormal(5, 1.5, len(names))
    fold = rng.choice([1, 0.15, 0.4, 2.5, 6], len(names), p=[0.88, 0.03, 0.03, 0.03, 0.03])
    fold[rng.choice(len(names), 12)] = 0
    ids = [f"{condition}_{replicate}" for condition in ("sensitive", "resistant") for replicate in (1, 2, 3)]
    expected = mean[:, None] * np.where(np.arange(6) < 3, 1, fold[:, None]) * rng.uniform(0.8, 1.25, 6)
    counts = pd.DataFrame(
        rng.poisson(expected * rng.gamma(80, 1 / 80, expected.shape)), pd.Index(names, name="feature"), ids
    )
    sets = {f"RANDOM_SET_{number}": rng.choice(names, 60, replace=False) for number in range(1, 31)}
    for name, members in (("PLANTED_UP", fold > 2), ("PLANTED_DOWN", fold < 0.5)):
        sets[name] = np.union1d(rng.choice(np.array(names)[members], 40, replace=False), rng.choice(names, 30))
    lengths = np.append(rng.integers(500, 6000, genes), rng.integers(20, 120, small))
    return {
        "counts.tsv.gz": counts.reset_index(),
        "samples.tsv": pd.DataFrame(
            [(name, *name.split("_")) for name in ids], columns=["sample", "condition", "replicate"]
        ),
        "features.tsv": pd.DataFrame(
            {"feature": names, "class": ["mRNA"] * genes + ["small RNA"] * small, "length": lengths}
        ),
        "gene_sets.gmt": "".join("\t".join([name, "simulated", *members]) + "\n" for name, members in sets.items()),
    }
