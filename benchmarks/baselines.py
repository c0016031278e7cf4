"""Plain NumPy and SciPy rivals, written as a careful analyst would write them."""

import numpy as np
import scipy.special
import scipy.stats


def _margin_planes(votes, is_case, bias):
    """Subsets x 4 bit planes x words of (votes - size // 2 + bias), and a mask of the even-sized subsets."""
    members = np.arange(2 ** len(votes))[:, None] >> np.arange(len(votes)) & 1
    size = members.sum(axis=1)
    margin = (members.astype(np.float32) @ votes.astype(np.float32)).astype(np.int8)
    margin += (bias - size // 2).astype(np.int8)[:, None]
    sides = []
    for side in (is_case, ~is_case):
        bits = np.zeros((4, len(members), -(-side.sum() // 64) * 64), np.uint8)
        bits[:, :, : side.sum()] = margin[:, side] >> np.arange(4, dtype=np.int8)[:, None, None] & 1
        sides.append(np.packbits(bits, axis=2).view(np.uint64))
    return np.concatenate(sides, axis=2), (size % 2 - 1).astype(np.uint64)


def best_panel(votes, is_case):
    """Meet in the middle on bit-sliced margins: a sample is called where the two halves' sum carries out."""
    half, cases, controls = len(votes) // 2, int(is_case.sum()), int((~is_case).sum())
    left, left_even = _margin_planes(votes[:half], is_case, 8)
    right, right_even = _margin_planes(votes[half:], is_case, 7)
    right, split, best = np.ascontiguousarray(right.transpose(0, 2, 1)), -(-cases // 64), (-np.inf, 0)
    for subset in range(2**half):
        carry = right_even & left_even[subset]
        for plane in range(4):
            own = left[plane, subset, :, None]
            carry = (own & right[plane]) | (carry & (own | right[plane]))
        called = np.bitwise_count(carry)
        score = controls * called[:split].sum(axis=0, dtype=np.int64) - cases * called[split:].sum(
            axis=0, dtype=np.int64
        )
        score[0] -= (subset == 0) * 2 * cases * controls
        best = max(best, (score.max(), subset | int(score.argmax()) << half))
    return best[0] / (cases * controls), [marker for marker in range(len(votes)) if best[1] >> marker & 1]


def fit_panel(values, is_case):
    """One default panel fit: Student's t, the top 20, balanced thresholds and the full search."""
    with np.errstate(all="ignore"):
        t = np.nan_to_num(scipy.stats.ttest_ind(values[:, is_case], values[:, ~is_case], axis=1).statistic)
    top = np.argsort(-abs(t))[:20]
    signs, cuts = np.sign(t[top]), []
    signed = values[top] * signs[:, None]
    for row in signed:
        controls, cases = np.sort(row[~is_case]), np.sort(row[is_case])
        youden = np.searchsorted(controls, controls, "right") / len(controls) - np.searchsorted(
            cases, controls, "right"
        ) / len(cases)
        cuts.append(controls[::-1][youden[::-1].argmax()])
    youden, panel = best_panel(signed > np.array(cuts)[:, None], is_case)
    return youden, top[panel], signs[panel], np.array(cuts)[panel]


def cox_scores(values, time, event):
    """Breslow's ties, by cumulative sums from the latest time."""
    order = np.argsort(-time, kind="stable")
    x, at_risk = values[:, order], np.searchsorted(-time[order], -time[order], "right")[event[order]]
    mean = np.cumsum(x, axis=1)[:, at_risk - 1] / at_risk
    variance = np.cumsum(x * x, axis=1)[:, at_risk - 1] / at_risk - mean**2
    z = (x[:, event[order]] - mean).sum(axis=1) / np.sqrt(variance.sum(axis=1))
    return 2 * scipy.special.ndtr(-abs(z))


def skellam_em(d, clusters, rng):
    """One start of the plain EM: relative gain below 1e-8, or 1,000 iterations. Returns the log likelihood."""

    def log_density(d):
        x = 2 * np.sqrt(mu0 * mu1)
        bessel = np.log(np.maximum(scipy.special.ive(abs(d), x), 1e-300))
        return x - mu0 - mu1 + d / 2 * np.log(mu1 / mu0) + bessel

    nearest = abs(d[:, None] - rng.choice(np.unique(d), clusters, replace=False)).argmin(axis=1)
    mean, spread = np.array([(d[nearest == j].mean(), d[nearest == j].var()) for j in range(clusters)]).T
    spread = np.maximum(spread, 1.5 * abs(mean) + 1)
    mu0, mu1, shares = (spread - mean) / 2, (spread + mean) / 2, np.bincount(nearest) / len(d)
    d, previous = d[:, None], -np.inf
    for _ in range(1000):
        log = log_density(d)
        total = scipy.special.logsumexp(log + np.log(shares), axis=1, keepdims=True)
        if total.sum() - previous < 1e-8 * abs(total.sum()):
            break
        previous, members = total.sum(), np.exp(log + np.log(shares) - total) + 1e-300
        hidden = mu0 * np.exp(log_density(d + 1) - log)
        mu0, mu1 = (np.maximum((members * y).sum(axis=0) / members.sum(axis=0), 1e-8) for y in (hidden, hidden + d))
        shares = members.mean(axis=0)
    return total.sum()
