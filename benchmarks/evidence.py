"""The figures of docs/evidence.md. SIGENGINE_TEST_DATA names the folder of public cohorts."""

import os
import tempfile
from pathlib import Path

import sigengine
from sigengine.flows.summary import summarise

DATA = Path(os.environ["SIGENGINE_TEST_DATA"]).resolve() / "cohorts"
SUBTYPES = ["Basal", "Her2", "LumA", "LumB", "Normal"]
PANEL = {"panel": {"kind": "panel"}, "logistic": {"kind": "logistic"}}
CLASSIFIERS = {"centroid": {"kind": "centroid"}, "pam": {"kind": "pam"}}
SPEARMAN = {"kind": "centroid", "distance": "spearman"}
PUBLISHED = {"kind": "fixed", "distance": "spearman", "centroids": DATA / "pam50_training/centroids.tsv.gz"}


def cohort(name, assay, scale, settings=None, **keys):
    spec = {"path": DATA / name / f"{assay}.tsv.gz", "scale": scale, **(settings or {})}
    return {"samples": DATA / name / "samples.tsv", "assays": {assay: spec}, **keys}


def two_class(only, column, positive, negative, **keys):
    return {"cohorts": {"all": only}, "outcome": {"column": column, "positive": positive, "negative": negative}, **keys}


def to_rna_seq(unlabelled):
    oslo = cohort(
        "breast_oslo2",
        "expression",
        "log2",
        {"aliases": {"NUF2": "CDCA1", "NDC80": "KNTC2", "ORC6": "ORC6L"}},
        role="validation",
        outcome={"column": "call_genefu", "classes": SUBTYPES},
        adapt={"method": "centre", "unlabelled": unlabelled},
    )
    return {
        "cohorts": {"arrays": cohort("pam50_training", "expression", "log2"), "oslo": oslo},
        "outcome": {"column": "subtype", "classes": SUBTYPES},
        "models": {
            "default": SPEARMAN,
            "forty": {**SPEARMAN, "sizes": 40},
            "all-fifty": {**SPEARMAN, "sizes": "all", "max_missing": 1},
            "published": {**PUBLISHED, "validate_on": "oslo"},
        },
        "validation": {"permutations": 0},
    }


STUDIES = {
    "breast": two_class(
        cohort("mirna_tcga_brca", "counts", "counts", subject="patient"), "status", "tumour", "normal", models=PANEL
    ),
    "ovarian": two_class(cohort("mirna_serum_ovarian", "mirna", "log10"), "status", "cancer", "control", models=PANEL),
    "neuroblastoma": two_class(
        cohort("qpcr_neuroblastoma", "cq", "cq", {"qpcr": {"global_mean": True, "last_cycle": 35}}),
        "mycn",
        "amplified",
        "single_copy",
        models=PANEL,
    ),
    "aneurysm": two_class(
        cohort("qpcr_aneurysm", "cq", "cq", {"qpcr": {"references": "GAPDH"}}),
        "status",
        "aneurysm",
        "control",
        models=PANEL,
    ),
    "mcf7": two_class(
        cohort("mcf7_tamoxifen", "counts", "counts"), "condition", "resistant", "control", count_study={}
    ),
    "mcf7-one-a-side": two_class(
        cohort("mcf7_tamoxifen", "counts", "counts", where={"sample": ["MCF7_OH_1", "MCF7_TAMR_1"]}),
        "condition",
        "resistant",
        "control",
        count_study={},
    ),
    "airway": two_class(cohort("airway", "counts", "counts", subject="donor"), "dex", "treated", "control", compare={}),
    "golub": {
        "cohorts": {
            split: cohort("golub_leukaemia", "expression", "arbitrary", where={"split": split}, role=role)
            for split, role in (("train", "training"), ("test", "validation"))
        },
        "outcome": {"column": "class", "positive": "AML", "negative": "ALL"},
        "models": CLASSIFIERS,
    },
    "pam50": {
        "cohorts": {"run": cohort("pam50_reference_run", "expression", "log2", adapt={"method": "centre"})},
        "outcome": {"column": "subtype", "classes": SUBTYPES},
        "models": {"published": PUBLISHED},
    },
    "oslo": to_rna_seq(True),
    "oslo-labelled-only": to_rna_seq(False),
    "nci60": {
        "cohorts": {assay: cohort("nci60_four_platforms", assay, "log2") for assay in ("hgu133", "hgu95")},
        "agreement": {"arrays": {"x": "hgu133", "y": "hgu95"}},
    },
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store:
        for name, keys in STUDIES.items():
            result = sigengine.run(sigengine.Study(name=name, **keys), store)
            print(summarise(result).rpartition("Report:")[0])
            external = result.table("performance").query("estimate == 'external' and metric == 'accuracy'")
            for row in external.itertuples():
                print(f"{row.model}: {row.value * row.n:.0f} of {row.n} external calls agree")
