"""Each gene-wise test against published check values, stored R output and SciPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import TOY, as_frame, fixture
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from sigengine import compare
from sigengine.blocks import Blocks, InMemory, Reader
from sigengine.stats import adjust, fisher, linear, sam, tmm

S = fixture("samples")


def table_of(values, cases, scale="arbitrary", **options):
    frame = as_frame(values)
    return compare(frame, pd.Series(cases, frame.columns), positive=1, scale=scale, **options)


def test_t_check_values():
    for name, t, p in (("student", 3.1209, 0.02622), ("welch", 3.5355, 0.02338)):
        row = table_of([[1, 2, 3, 4, 6, 8, 10]], [0, 0, 0, 1, 1, 1, 1], test=name).iloc[0]
        assert (row["effect"], row["statistic"], row["p_value"]) == (5, approx(t, abs=5e-5), approx(p, abs=5e-6))


def test_cyber_t_check_values():
    values = [[1, 2, 3, 2, 3, 4], [4, 6, 8, 9, 10, 11], [7, 10, 13, 10, 14, 18]]
    table = table_of(values, [0, 0, 0, 1, 1, 1], test="cyber-t", window=3)
    assert table["statistic"].tolist() == approx([0.95085, 2.42212, 1.73699], abs=5e-6)
    assert table["p_value"][1] == approx(0.024119, abs=5e-7)


def test_correction_check_values():
    p = np.array([0.01, 0.04, np.nan, 0.03, 0.20])
    np.testing.assert_allclose(adjust.benjamini_hochberg(p), [0.04, 0.053333, np.nan, 0.053333, 0.2], rtol=1e-5)
    np.testing.assert_allclose(adjust.bonferroni(p), [0.04, 0.16, np.nan, 0.12, 0.8])


def test_prior_check_values():
    assert linear.fit_prior(np.array([0.1, 0.5, 1, 2, 8]), np.full(5, 4.0)) == approx((1.75374, 0.64202), abs=5e-6)


def test_tmm_check_values():
    counts = as_frame(np.transpose([[10, 20, 30, 40, 100], [12, 19, 33, 38, 400], [21, 44, 57, 85, 190]]))
    data = Blocks(Reader(InMemory(counts.to_numpy()), "counts"), counts.index)
    assert tmm.tmm_factors(data, np.arange(3), counts.sum().to_numpy()) == approx([1.27878, 0.57240, 1.36617], abs=5e-6)


def test_voom_check_values():
    g, j = np.ogrid[1:41, 1:7]
    counts = g**2 + g * ((7 * g * j + 3 * j**2) % 11) + 5 + 20 * g * ((g <= 4) & (j > 3))
    table = table_of(counts, [0, 0, 0, 1, 1, 1], "counts", filter_counts=False)
    assert (table.attrs["tmm_factors"]["s000"], table.attrs["prior_df"]) == (approx(0.973952, abs=5e-7), np.inf)
    assert table.loc[0, ["effect", "statistic"]].tolist() == approx([1.33438, 3.76089], abs=5e-6)
    assert table["p_value"][0] == approx(0.000237, abs=5e-7)


def test_fisher_sam_and_cox_check_values():
    assert table_of([[5, 15], [995, 985]], [0, 1], "counts")["p_value"][0] == approx(0.040394, abs=5e-7)
    assert table_of([[5, 15], [1995, 985]], [0, 1], "counts")["p_value"][0] == approx(0.00015932, abs=5e-9)
    assert table_of(TOY, [0, 0, 0, 1, 1, 1], test="sam", s0=0.5)["statistic"][0] == approx(3.03837, abs=5e-6)
    x = as_frame([[3, 1, 2, 2, 0]])
    time, event = pd.Series([1, 2, 2, 4, 5], x.columns), pd.Series([1, 1, 1, 0, 1], x.columns)
    row = compare(x, time, event=event, scale="arbitrary").iloc[0]
    assert (row["statistic"], row["effect"]) == (approx(1.22263, abs=5e-6), approx(1.9 / 2.415))


CASE = {"labels": S["case"], "positive": 1}
ADJUSTED = {"batch": S["batch"], "covariates": S["age"]}


@pytest.mark.parametrize(
    ("name", "keys"),
    {
        "student": {**CASE, "test": "student"},
        "welch": {**CASE, "test": "welch"},
        "wilcoxon": {**CASE, "test": "wilcoxon"},
        "anova": {"labels": S["three"]},
        "anova_adjusted": {"labels": S["three"], **ADJUSTED},
        "student_adjusted": {**CASE, "test": "student", "covariates": S[["batch", "age"]]},
        "correlation": {"labels": S["age"]},
        "cox": {"labels": S["time"], "event": S["event"]},
        "cox_strata": {"labels": S["time"], "event": S["event"], "batch": S["batch"]},
        "moderated": CASE,
        "moderated_paired": {**CASE, "subject": S["pair"]},
        "moderated_adjusted": {**CASE, "subject": S["pair"], **ADJUSTED},
        "moderated_f": {"labels": S["three"], "test": "moderated-t"},
    }.items(),
)
def test_equals_r_with_gaps_and_ties(name, keys):
    table, expected = compare(fixture("values").iloc[:, ::-1], scale="log2", **keys), fixture("tests")
    np.testing.assert_allclose(table["q_value"], scipy.stats.false_discovery_control(table["p_value"]))
    if name == "moderated_f":  # limma's F is only approximate for a gene with gaps
        table, expected = table.drop(range(20, 40)), expected.drop(expected.index[20:40])
    np.testing.assert_allclose(table["p_value"], expected[f"{name}_p"], rtol=1e-7)
    if name != "wilcoxon":
        statistic = table["statistic"] ** (2 if "cox" in name else 1)
        np.testing.assert_allclose(statistic, expected[f"{name}_statistic"], rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize(
    ("name", "keys"), {"voom": {}, "voom_paired": {"subject": S["pair"]}, "voom_adjusted": ADJUSTED}.items()
)
def test_voom_equals_limma(name, keys):
    table, expected = compare(fixture("counts"), scale="counts", **CASE, **keys), fixture("voom")
    tested = table[table["status"] == "ok"]
    assert tested["feature"].tolist() == expected.index.tolist()
    assert table.attrs["tmm_factors"] == approx(fixture("tmm")["norm.factors"].to_dict(), rel=1e-12)
    np.testing.assert_allclose(
        tested[["statistic", "p_value"]], expected[[f"{name}_statistic", f"{name}_p"]], rtol=1e-8
    )


def test_fisher_equals_r():
    table = compare(fixture("counts").iloc[:, [0, 10]], scale="counts", **CASE)
    tested = (table["status"] == "ok").to_numpy()
    np.testing.assert_allclose(table["p_value"][tested], fixture("fisher")["p"][tested], rtol=1e-10)
    assert "these two libraries only" in table.attrs["notes"][0]


@given(
    st.integers(0, 3000),
    st.integers(0, 3000),
    st.sampled_from([0, 7, 5000, 20_000_000]),
    st.sampled_from([1, 5000, 20_000_000]),
)
def test_fisher_equals_scipy(y0, y1, rest0, rest1):
    if y0 + rest0:
        p = fisher.two_sided(np.array([y0], float), np.array([y1], float), float(y0 + rest0), float(y1 + rest1))
        assert p[0] == approx(scipy.stats.fisher_exact([[y1, rest1], [y0, rest0]]).pvalue, rel=1e-7, abs=1e-300)


def test_rank_test_corrects_for_ties():
    table = table_of([[0] * 34 + [1, 2, 3, 4, 5, 6]], [0] * 20 + [1] * 20, test="wilcoxon")
    assert table["p_value"][0] == approx(0.009, abs=1e-3)


def test_max_t_approaches_multtests_complete_enumeration():
    values = fixture("values").iloc[:20, [*range(7), *range(10, 17)]]
    table = compare(values, scale="log2", test="welch", adjust="maxt", permutations=40_000, **CASE)
    np.testing.assert_allclose(table["q_value"], fixture("maxt")["adjp"], atol=0.008)


def test_max_t_by_rerun_agrees_with_max_t_by_products():
    keys = {"scale": "log2", "adjust": "maxt", "permutations": 3000, **CASE}
    by_products, by_rerun = (compare(fixture("values"), test=name, **keys) for name in ("student", "anova"))
    np.testing.assert_allclose(by_products["q_value"], by_rerun["q_value"], atol=0.04)


def test_sam_equals_samr():
    expected, deltas = fixture("sam"), fixture("sam_deltas").dropna()
    table = table_of(fixture("sam_values"), [0] * 4 + [1] * 4, test="sam")
    assert table.attrs["s0"] == approx(expected["s0"].iloc[0])
    np.testing.assert_allclose(table["statistic"], expected["d"], atol=1e-12)
    # On samr's own shuffles, each target calls the same number of genes.
    _, q, pi0 = sam.false_discovery(expected["d"].to_numpy(), expected.iloc[:, 2:].to_numpy().T.copy(), like_samr=True)
    assert pi0 == approx(deltas["pi0"].iloc[0])
    for target in (0.05, 0.1, 0.2, 0.4):
        assert (q < target).sum() == deltas.loc[deltas["fdr"] < target, "called"].max()


def test_sam_default_rates_equal_brute_force():
    rng = np.random.default_rng(0)
    d, null = np.append(rng.normal(size=80), rng.normal(3, 1, 20)).round(1), rng.normal(size=(30, 100)).round(1)
    lower, upper = np.quantile(null, [0.25, 0.75])
    pi0 = min(1, 2 * np.mean((d > lower) & (d < upper)))
    rate = {cut: pi0 * (abs(null) >= cut).sum() / 30 / (abs(d) >= cut).sum() for cut in abs(d)}
    expected = [min(1, *(value for cut, value in rate.items() if cut <= own)) for own in abs(d)]
    np.testing.assert_allclose(sam.false_discovery(d, null.copy(), like_samr=False)[1], expected)
