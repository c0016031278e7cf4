"""Fixed signatures, adaptation, and agreement between platforms."""

from pathlib import Path

import clarabel
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from helpers import cohort, figure, run, simulate
from pytest import approx
from scipy.spatial.distance import cdist

import sigengine
from sigengine import InputError
from sigengine.agreement import agreement
from sigengine.models import dwd

VALUES, SAMPLES = simulate(effect=2)
NEW, LABELS = simulate(1, effect=2, prefix="n")
OFFSET = np.random.default_rng(2).normal(7, 1, (30, 1))
MODELS = {"m": {"kind": "centroid"}}


def across(new=NEW + OFFSET, models=MODELS, more=None, **keys):
    return run(
        {"main": cohort(VALUES, SAMPLES), "new": cohort(new, LABELS, role="validation", **keys), **(more or {})}, models
    )


def test_dwd_check_values():
    old, new = np.array([[0.0, 0], [1, 2], [2, 1]]), np.array([[4.0, 1], [5, 4], [7, 2]])
    fit = dwd.dwd(old, new)
    assert (*fit.direction, fit.penalty) == approx((0.9923, 0.1240, 5), abs=5e-5)
    assert (fit.intercept, *dwd.shift(old, new)[0]) == approx((-3.134, 4.431, 0.554), abs=5e-4)


def cone_optimum(old, new):
    """Marron's cone program, in (w, b, slack, rho, sigma), with residual rho - sigma and its inverse rho + sigma."""
    x, y = np.vstack([old, new]), np.repeat([-1.0, 1], [len(old), len(new)])
    (n, p), eye = x.shape, np.eye(len(x))
    unit = np.eye(p + 1 + 3 * n)
    slack, rho, sigma = np.split(unit[p + 1 :], 3)
    rows = [np.hstack([x * y[:, None], y[:, None], eye, -eye, eye]), -slack, 0 * unit[:1], -unit[:p]]
    rows += [np.stack([-rho[i], -sigma[i], 0 * unit[0]]) for i in range(n)]
    bounds = np.concatenate([np.zeros(2 * n), [1], np.zeros(p), np.tile([0, 0, 1], n)])
    cones = [
        clarabel.ZeroConeT(n),
        clarabel.NonnegativeConeT(n),
        clarabel.SecondOrderConeT(p + 1),
        *[clarabel.SecondOrderConeT(3)] * n,
    ]
    cost = (100 / np.median(cdist(old, new)) ** 2 * slack + rho + sigma).sum(axis=0)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    sparse = scipy.sparse.csc_matrix
    return (
        clarabel.DefaultSolver(sparse(0 * unit), cost, sparse(np.vstack(rows)), bounds, cones, settings).solve().obj_val
    )


@pytest.mark.parametrize(("features", "old", "new"), [(1, 9, 7), (3, 40, 25), (40, 30, 12), (150, 25, 5)])
@pytest.mark.parametrize("apart", [0, 0.3, 5])
def test_dwd_objective_equals_a_cone_solvers(features, old, new, apart):
    rng = np.random.default_rng(features)
    a, b = rng.normal(8, 1, (old, features)), rng.normal(8, 1.3, (new, features)) + apart * rng.normal(size=features)
    a[1] = a[0]
    fit = dwd.dwd(a, b)
    u = np.append(-(a @ fit.direction + fit.intercept), b @ fit.direction + fit.intercept)
    objective = np.where(u >= fit.penalty**-0.5, 1 / u, 2 * fit.penalty**0.5 - fit.penalty * u).sum()
    assert np.linalg.norm(fit.direction) <= 1 + 1e-9
    assert objective == approx(cone_optimum(a, b), rel=1e-6)


@pytest.mark.parametrize("keys", [{}, {"new": NEW, "scale": "log10"}])
def test_another_platform_stops_the_run_unless_it_names_a_method(keys):
    with pytest.raises(InputError, match=r"(sit elsewhere|is on the scale).*Name a way across"):
        across(**keys)
    assert not Path("store/results").exists()
    assert across(**keys, adapt={"method": "none"}).models == ["m", "m+new"]


@pytest.mark.parametrize("method", ["dwd", "centre", "standardise"])
def test_an_adapted_model_is_frozen_and_exportable(method):
    new = NEW * (2 if method == "standardise" else 1) + OFFSET
    result = across(new, adapt={"method": method})
    assert figure(result, "external", "accuracy") > 0.93
    model = result.model("m+new")
    assert (model.adaptation.cohort, model.adaptation.samples, model.adaptation.used_labels) == ("new", 60, False)
    stored = result.table("predictions").query("estimate == 'external'")["score"].tolist()
    assert [model.predict(new[[sample]])["score"][0] for sample in new] == stored
    same = sigengine.adapt(result.model("m"), new, method=method, scale="log2", training=VALUES)
    assert same.predict(new)["score"].tolist() == approx(stored)
    for wrong_model, frame in ((result.model("m"), new), (model, NEW - 3)):
        with pytest.raises(InputError, match="sit elsewhere"):
            wrong_model.predict(frame)
        assert len(wrong_model.predict(frame, check_platform=False)) == 60
    with pytest.raises(InputError, match="takes 'log2'"):
        model.predict(new, scale="log10")


@pytest.mark.parametrize("spec", [{"kind": "panel", "threshold": "p80"}, {"kind": "logistic"}])
def test_control_percentiles_never_score_their_own_controls_as_external(spec):
    new = NEW * 2 + OFFSET
    own = across(new, {"m": spec}, adapt={"method": "control-percentile"})
    assert set(own.table("performance").query("cohort == 'new'")["estimate"]) == {"apparent"}
    calibration = {"bridge": cohort(new.iloc[:, :40], LABELS[:40], role="calibration")}
    result = across(new, {"m": spec}, calibration, adapt={"method": "control-percentile", "on": "bridge"})
    external = result.table("predictions").query("estimate == 'external'")["sample"]
    assert set(external) == set(new.columns[40:])
    assert figure(result, "external", "auc") > 0.9
    if spec["kind"] == "panel":
        model = result.model("m+new")
        signed = new.iloc[:, :40:2].loc[list(model.features)].mul(model.rule.signs, axis=0)
        np.testing.assert_allclose(model.rule.threshold * model.rule.signs, signed.quantile(0.8, axis=1))


def test_unlabelled_samples_serve_adaptation_by_default():
    partly = SAMPLES.assign(status=SAMPLES["status"].mask((SAMPLES["status"] == "case") & (np.arange(60) > 12)))
    for unlabelled, seen in ((True, VALUES), (False, VALUES.loc[:, partly["status"].notna()])):
        new = cohort(NEW + OFFSET, LABELS, role="validation", adapt={"method": "centre", "unlabelled": unlabelled})
        model = run({"main": cohort(VALUES, partly), "new": new}, MODELS).model("m+new")
        expected = seen.median(axis=1) - (NEW + OFFSET).median(axis=1)
        np.testing.assert_allclose(model.adaptation.offset, expected[list(model.features)])


def test_an_absent_gene_is_named_and_aliases_or_shared_features_resolve_it():
    renamed = NEW.rename(index={"g002": "OLD", "g003": "G003"})
    with pytest.raises(InputError, match=r"lacks 1 of the \d+ features of model 'm': 'g002'"):
        across(renamed)
    Path("aliases.csv").write_text("old,new\nOLD,g002\n")
    model = across(renamed, assay={"aliases": "aliases.csv"}).model("m")
    assert "g002" in model.features
    assert model.predict(renamed, aliases={"OLD": "g002"}).equals(model.predict(NEW))
    assert "g002" not in across(renamed, {"m": {"kind": "centroid", "shared_features": True}}).model("m").features


def test_a_counts_model_refuses_a_file_cut_down_to_its_features():
    counts = (2**VALUES).round()
    model = run({"main": cohort(counts, SAMPLES, "counts")}, MODELS).model("m")
    assert model.predict(counts * 3)["score"].tolist() == approx(model.predict(counts)["score"].tolist())
    with pytest.raises(InputError, match="too few features to give a library size"):
        model.predict(counts.loc[list(model.features)])
    assert model.predict(counts.assign(s000=np.arange(30) % 2))["call"][:2].tolist() == ["no call", "case"]


def test_predict_refuses_logs_for_a_linear_model_and_ignores_repeats_that_it_does_not_use():
    linear = 2 ** (VALUES * 1.5 - 5)
    model = run({"main": cohort(linear, SAMPLES, "linear")}, {"m": {"kind": "panel", "max_size": 3}}).model("m")
    with pytest.raises(InputError, match="The model takes linear"):
        model.predict(np.log2(linear[["s000"]] + 1))
    unused = linear.drop(list(model.features)).iloc[:1]
    assert model.predict(pd.concat([linear, unused])).equals(model.predict(linear))


def test_centroids_must_say_which_class_is_the_case():
    with pytest.raises(InputError, match="which is the case"):
        run({"main": cohort(NEW, LABELS)}, {"m": {"kind": "fixed", "centroids": VALUES.iloc[:, :2]}})


def test_fixed_signatures_score_as_written():
    Path("weights.csv").write_text("gene,weight\ng001,2\ng009,-0.5\n")
    Path("up.txt").write_text("gene\ng000\ng001\n")
    centroids = pd.DataFrame({"Case": VALUES.iloc[:8, 1], "control": VALUES.iloc[:8, 0]})
    centroids.to_csv("centroids.csv")
    models = {
        "weights": {"kind": "fixed", "weights": "weights.csv", "intercept": 1, "threshold": 15},
        "lists": {"kind": "fixed", "up": "up.txt", "down": ["OLD"], "aliases": {"OLD": "g020"}},
        "centroids": {"kind": "fixed", "centroids": "centroids.csv"},
    }
    rows = dict(list(run({"main": cohort(NEW, LABELS)}, models).table("predictions").groupby("model")))
    score, distance = 2 * NEW.loc["g001"] - NEW.loc["g009"] / 2 + 1, cdist(NEW.iloc[:8].T, centroids.T)
    np.testing.assert_allclose(rows["weights"]["score"], score)
    assert rows["weights"]["call"].tolist() == np.where(score > 15, "case", "control").tolist()
    np.testing.assert_allclose(rows["lists"]["score"], NEW.iloc[:2].mean() - NEW.loc["g020"])
    np.testing.assert_allclose(rows["centroids"]["score"], distance[:, 1] - distance[:, 0])
    assert {estimate for table in rows.values() for estimate in table["estimate"]} == {"external"}


def test_a_model_file_knows_its_own_training_samples():
    trained = across(NEW)
    Path("model.json").write_text(trained.model_text("m"))
    assert "s001" not in trained.model_text("m")
    both = cohort(pd.concat([VALUES, NEW], axis=1), pd.concat([SAMPLES, LABELS]), role="validation")
    result = run({"both": both}, {"again": {"kind": "fixed", "model": "model.json"}})
    assert result.table("predictions")["sample"].tolist() == NEW.columns.tolist()
    assert figure(result, "external", "auc") == figure(trained, "external", "auc")
    same_people = cohort(
        NEW, LABELS.assign(patient=[*VALUES.columns[:50], *"abcdefghij"]), subject="patient", role="validation"
    )
    result = run(
        {"main": cohort(VALUES, SAMPLES), "later": same_people}, {"again": {"kind": "fixed", "model": "model.json"}}
    )
    assert result.table("predictions")["sample"].tolist() == NEW.columns[50:].tolist()


def test_a_fixed_score_against_a_continuous_outcome():
    samples = LABELS.assign(ic50=np.random.default_rng(0).normal(-NEW.loc["g000"]))
    result = run(
        {"main": cohort(NEW, samples)},
        {"m": {"kind": "fixed", "up": ["g000"]}},
        outcome={"column": "ic50", "responds": "low"},
    )
    assert figure(result, "external", "spearman") == approx(
        scipy.stats.spearmanr(NEW.loc["g000"], -samples["ic50"]).statistic
    )


def test_agreement_check_values():
    x, y = np.array([[1.0, 2, 3, 4, 5, 9]] * 2), np.array([[2, 2.5, 4.5, 4, 7, np.nan]]) + np.array([[0], [10]])
    plain, shifted = agreement(x, y).to_numpy()
    assert plain == approx([5, 1, 0.42426, 0.55902, 0.90196, 0.75410, 0.12423], abs=5e-6)
    assert np.flatnonzero(~np.isclose(plain, shifted)).tolist() == [1, 5]  # a shift changes only bias and ccc


def test_the_subtypes_preset(cli):
    assert cli("init", "subtypes")[0] == 0
    result = sigengine.run("study.toml", settings=["validation.repeats=1", "validation.permutations=0"])
    assert figure(result, "external", "accuracy", model="pam", cohort="fixed") > 0.85
    ccc = result.table("agreement").query("not reference").groupby("stage")["ccc"].median()
    assert ccc["raw"] < ccc["normalised"] < ccc["adapted"]
    assert result.table("primers").query("not accepted")["feature"].unique().tolist() == ["GENE0045"]
    pair = result.table("concordance").query("model == other_model == 'centroid'").iloc[0]
    calls = result.table("predictions").query("model == 'centroid'").set_index("cohort")["call"]
    assert (pair["n"], pair["agree"]) == (35, (calls["frozen"].to_numpy() == calls["fixed"].to_numpy()).sum())
    assert cli("export", "subtypes", "models/centroid+fixed", "-o", "model.json")[0] == 0
    wells = pd.read_csv("fixed_cq.csv")
    wells[wells["Sample"].isin(["T020", "calibrator"])].to_csv("one.csv", index=False)
    score = result.table("predictions").query("model == 'centroid' and cohort == 'fixed' and sample == 'T020'").iloc[0]
    assert cli("predict", "model.json", "one.csv")[1] == f"sample,call,score\nT020,{score['call']},{score['score']}\n"
