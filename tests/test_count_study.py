import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from helpers import cohort, run, simulate
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import sigengine
from sigengine.enrichment import EnrichmentOptions, over_representation
from sigengine.stats import count_study, mixtures, skellam


def test_poisson_and_two_sd_check_values():
    assert count_study.poisson_dispersion(np.array([[10.0, 20, 30]]), np.ones(3))[0] * 2 == 10
    flags, centre, sd = count_study.two_sd_rule(np.array([0.0] * 9 + [3, np.nan]))
    assert (np.flatnonzero(flags).tolist(), (3 - centre) / sd) == ([9], approx(2.846, abs=5e-4))


def test_histogram_fit_is_chi_square_for_poisson_counts():
    rng, p = np.random.default_rng(0), []
    for _ in range(200):
        statistic, df = count_study.histogram_fit(pd.Series(rng.poisson(12, 1500)).value_counts().to_dict())
        p.append(scipy.stats.chi2.sf(statistic, df))
    assert scipy.stats.kstest(p, "uniform").pvalue > 0.01


def test_skellam_check_values():
    (log,), (expected,) = skellam.log_density(np.array([2.0, 2000]), np.array([3.0]), np.array([5.0]))
    assert (np.exp(log[0]), expected[0], log[1]) == (
        approx(0.143130, abs=5e-7),
        approx(2.760367, abs=5e-7),
        approx(-9995.641, abs=5e-4),
    )


@given(st.floats(-8, 4), st.floats(-8, 4), st.integers(-3000, 3000) | st.integers(-45, 45))
def test_skellam_equals_a_sum_of_poisson_products(power0, power1, d):
    mu0, mu1, y0 = 10**power0, 10**power1, np.arange(max(0, -d), 20_000)
    terms = scipy.stats.poisson.logpmf(y0, mu0) + scipy.stats.poisson.logpmf(y0 + d, mu1)
    log, expected = skellam.log_density(np.array([float(d)]), np.array([mu0]), np.array([mu1]))
    assert log[0, 0] == approx(scipy.special.logsumexp(terms), rel=1e-9, abs=1e-8)
    assert expected[0, 0] == approx(scipy.special.softmax(terms) @ y0, rel=1e-7)


def test_ratio_mixture_check_values():
    fit, table = mixtures.select(mixtures.Ratio.of(np.array([40.0, 45, 10, 5]), np.array([10.0, 5, 40, 45])), most=2)
    assert fit.parameters[0] == approx([0.15, 0.85])
    assert table.loc[1, ["log_likelihood", "aic", "bic"]].tolist() == approx([-12.0763, 30.1526, 28.3115], abs=5e-5)


@pytest.mark.parametrize("kind", [mixtures.Difference, mixtures.Ratio])
def test_em_and_both_cluster_tests_reach_a_general_optimisers_maxima(kind):
    rng = np.random.default_rng(0)
    truth = rng.random(300) < 0.4
    y0, y1 = (rng.poisson(np.where(truth, *means)).astype(float) for means in ((20, 30), (50, 28)))
    family = kind.of(y0, y1)
    fit, _ = mixtures.select(family, most=2)
    assert (mixtures.assign(family, fit)[0] == 1 + truth).mean() > 0.93

    def best(constrain):
        def loss(x):
            share, spread, change = scipy.special.expit(x[0]), np.exp(x[1:3]), constrain(x[3:])
            if kind is mixtures.Ratio:
                log = scipy.stats.binom.logpmf(y1[:, None], (y0 + y1)[:, None], scipy.special.expit(change / 30))
            else:
                log = scipy.stats.skellam.logpmf(
                    (y1 - y0)[:, None], spread + change.clip(0), spread - change.clip(max=0)
                )
            return -scipy.special.logsumexp(log, b=[1 - share, share], axis=1).sum()

        options = {"maxfev": 4000, "fatol": 1e-7, "xatol": 1e-3}
        return -scipy.optimize.minimize(loss, [-0.4, 3.3, 3, -2, 30], method="Nelder-Mead", options=options).fun

    free = best(lambda change: change)
    assert fit.likelihood == approx(free, abs=1e-3)
    tests = mixtures.cluster_tests(family, fit)["statistic"]
    assert tests[0] == approx(2 * (free - best(lambda change: change * [0, 1])), abs=0.01)
    assert tests[2] == approx(2 * (free - best(lambda change: change[[1, 1]] / 3)), rel=0.01)


def test_enrichment_check_value_and_universe():
    genes = [f"G{i}" for i in range(100)]
    sets = {"hit": [*genes[:10], "unmeasured"], "miss": genes[50:60], "small": genes[:4]}
    table = over_representation(
        {"list": ["g0", "G0", *genes[1:3], *genes[20:25]]}, [*genes, "g7"], EnrichmentOptions(gene_sets=sets)
    )
    assert table["gene_set"].tolist() == ["hit", "miss"]
    assert table.loc[0, ["p_value", "enrichment", "universe"]].tolist() == approx([0.031388, 3.75, 100], abs=5e-7)
    assert table["q_value"].tolist() == approx([2 * table["p_value"][0], 1])


def test_a_signature_is_tested_against_the_eligible_features():
    values, samples = simulate(features=80, effect=3)
    values.iloc[70:] = 1.0
    sets = {"planted": list(values.index[:5]), "other": list(values.index[60:])}
    models = {"ridge": {"kind": "logistic", "screen": {"top": 5}}}
    table = run({"main": cohort(values, samples)}, models, enrichment={"gene_sets": sets}).table("enrichment")
    assert table[["gene_set", "universe", "set_size", "overlap"]].to_numpy().tolist() == [
        ["planted", 70, 5, 5],
        ["other", 70, 10, 0],
    ]


@pytest.mark.parametrize(("settings", "test"), [([], "voom"), (["cohorts.cells.where.replicate=1"], "fisher")])
def test_the_preset_analyses_each_class_apart(cli, settings, test):
    assert cli("init", "counts")[0] == 0
    result = sigengine.run("study.toml", settings=[*settings, "count_study.max_clusters=3", "count_study.starts=2"])
    features, rules = result.table("features").set_index("feature"), result.table("count_rules").set_index("feature")
    counts = pd.read_csv("counts.tsv.gz", sep="\t", index_col=0).filter(like="SMALL", axis=0)
    counts = counts.filter(like="_1") if settings else counts
    alone = sigengine.compare(counts, counts.columns.to_series().str[:-2], positive="resistant", scale="counts")
    assert set(features["test"]) == {test}
    np.testing.assert_allclose(features.loc[counts.index, "q_value"], alone["q_value"])
    assert rules.loc[counts.index, "case_cpm"].sum() == approx(1e6)
    on_off, members = result.table("on_off"), result.table("cluster_members")
    assert len(on_off) and (on_off["case_count"] == 0).all()
    assert set(members.loc[members["mixture"] == "ratio", "feature"]) == set(features.index[features["called"]]) - set(
        on_off["feature"]
    )
    enrichment = result.table("enrichment").query("source == 'rna, mRNA' and q_value < 0.001")
    assert enrichment.loc[enrichment["list"] == "up", "gene_set"].tolist() == ["PLANTED_UP"]
    assert ("these two libraries only" in result.report()) == (test == "fisher")
