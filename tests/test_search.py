import itertools
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from sigengine import InputError, search_panels
from sigengine.search import exact
from sigengine.search.tables import means_by_size


def brute_force(votes, is_case, max_size):
    """Every panel in the total order, with its integer score."""
    members = (np.arange(1, 2 ** len(votes))[:, None] >> np.arange(len(votes))) & 1
    members = members[members.sum(axis=1) <= max_size]
    called = 2 * (members.astype(np.float32) @ votes.astype(np.float32)) >= members.sum(axis=1)[:, None]
    score = called[:, is_case].sum(axis=1) * (~is_case).sum() - called[:, ~is_case].sum(axis=1) * is_case.sum()
    panels = [tuple(np.flatnonzero(row).tolist()) for row in members]
    return sorted(zip((-score).tolist(), map(len, panels), panels, strict=True))


def random_votes(seed, markers, cases, controls, signal=0.0, copies=0):
    rng = np.random.default_rng(seed)
    is_case = rng.permutation(np.arange(cases + controls) < cases)
    votes = rng.random((markers, len(is_case))) < rng.random((markers, 1)) * (1 - signal) + signal * is_case
    votes[rng.integers(markers, size=copies)] = votes[0]
    return votes, is_case


def assert_exact(votes, is_case, max_size, top):
    expected = brute_force(votes, is_case, max_size or len(votes))
    leaders = exact.best_panels(votes, is_case, max_size=max_size, top=top)
    tied = [panel for score, _, panel in expected if score == expected[0][0]]
    assert leaders.panels == [panel for _, _, panel in expected[:top]]
    assert (leaders.tied, set(leaders.union)) == (len(tied), set().union(*tied))
    assert exact.best_panels(votes, is_case, max_size=max_size, count_ties=False).panels == [expected[0][2]]


sides = st.sampled_from([1, 2, 5, 31, 32, 33, 63, 64, 65, 127, 128, 129])


@given(
    st.builds(
        random_votes,
        st.integers(0, 999),
        st.integers(1, 14),
        sides,
        sides,
        st.sampled_from([0, 0.5, 0.97, 1]),
        st.integers(0, 4),
    ),
    st.none() | st.integers(1, 14),
    st.sampled_from([1, 25, 400]),
)
def test_generated_cases_equal_brute_force(case, max_size, top):
    assert_exact(*case, max_size, top)


@pytest.mark.parametrize(
    ("markers", "cases", "controls", "signal", "max_size", "top"),
    [
        (16, 409, 87, 0, None, 25),
        (16, 64, 65, 0.9, 9, 25),
        (13, 409, 87, 0, None, 8191),  # every panel, the worst included
        (12, 401, 307, 0, None, 25),  # no loss fits sixteen bits, so the wide pass runs
        (12, 401, 307, 0.5, None, 4095),  # some fit and some do not
        (12, 1499, 1201, 0.1, None, 25),
    ],
)
def test_larger_cases_equal_brute_force(markers, cases, controls, signal, max_size, top):
    assert_exact(*random_votes(1, markers, cases, controls, signal, copies=1), max_size, top)


@pytest.mark.parametrize("max_size", [None, 3])
def test_shards_merge_to_the_same_answer(monkeypatch, max_size):
    monkeypatch.setattr(exact, "_PANELS_PER_SHARD", 300)
    assert_exact(*random_votes(2, 15, 20, 9, 0.6, copies=3), max_size, 40)


def test_more_markers_than_bits_in_a_word():
    votes, is_case = random_votes(3, 130, 12, 9, copies=5)
    panels = [panel for size in (1, 2) for panel in itertools.combinations(range(130), size)]

    def loss(panel):
        called = 2 * votes[list(panel)].sum(axis=0) >= len(panel)
        return called[~is_case].sum() * 12 - called[is_case].sum() * 9, len(panel), panel

    assert exact.best_panels(votes, is_case, max_size=2, top=200).panels == sorted(panels, key=loss)[:200]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+avx2,+popcnt"), ("x86-64", "")])
def test_processors_without_avx512_give_the_same_answers(tmp_path, cpu, features):
    if "avx2" in features and "avx2" not in open("/proc/cpuinfo").read():  # noqa: SIM115
        pytest.skip("this processor has no AVX2")
    code = """
import llvmlite.binding, test_search as t
from sigengine.search import kernels
for case in [(15, 409, 87, 0), (12, 401, 307, 0), (9, 65, 64, 0.5)]:
    t.assert_exact(*t.random_votes(1, *case, copies=1), None, 25)
assert all("zmm" not in code for code in kernels.sweep.inspect_asm().values())
"""
    settings = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    environment = {**os.environ, **settings, "PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_published_order_and_join_by_id():
    rows = {"D": "1011100", "B": "1101010", "A": "1110100", "C": "0111001"}
    votes = pd.DataFrame([[bit == "1" for bit in row] for row in rows.values()], list(rows), list("pqrstuv"))
    is_case = pd.Series([True] * 4 + [False] * 3, votes.columns).iloc[::-1]
    table = search_panels(votes, is_case, top=6)
    assert table["markers"].str.replace(";", "").tolist() == ["ABC", "BCD", "AD", "ABD", "ACD", "ABCD"]
    assert (table["youden"] * 12).round().tolist() == [12, 12, 8, 8, 8, 8]
    assert table["tied_for_best"].iloc[0] == 2


def test_means_by_size_equal_enumeration():
    votes, is_case = random_votes(4, 8, 21, 13, 0.3)
    enumerated = search_panels(votes, is_case, top=255).groupby("size")[["sensitivity", "specificity"]].mean()
    np.testing.assert_allclose(means_by_size(votes, is_case)[["sensitivity", "specificity"]], enumerated)


@pytest.mark.parametrize(
    ("votes", "is_case", "max_size", "message"),
    [
        (np.ones((500, 4), bool), [1, 1, 0, 0], 8, "max_size to 5"),
        (np.ones((2, 4), bool), [1, 1, 1, 1], None, "one class only"),
        (np.ones((4, 2), bool), [1, 1, 0, 0], None, "markers as rows"),
        ([[1, np.nan]], [1, 0], None, "true or false"),
        ([[1, 0]], [1, 0], 0, "at least 1"),
    ],
)
def test_bad_searches_are_refused(votes, is_case, max_size, message):
    with pytest.raises(InputError, match=message):
        search_panels(votes, is_case, max_size)
