"""The laws that every accumulator obeys, checked on random rows.

def test_laws():
    check_laws(cf.Covariance, read=lambda c: (c.count, c.mean(), c.cov()))
"""

import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st


def update_all_columns(accumulator, rows, fweights):
    return accumulator.update(rows, fweights=fweights)


def update_on_last_column(accumulator, rows, fweights):
    """For regressions: the last column is y."""
    return accumulator.update(rows[:, :-1], rows[:, -1], fweights=fweights)


@st.composite
def three_parts(draw):
    """Parts of one table. Any may be empty or a single row, but the whole has full rank."""
    width = draw(st.integers(2, 6))
    rows = draw(st.integers(4 * width, 300))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    table = rng.standard_normal((rows, width)) + draw(st.sampled_from([0.0, 1e3, -1e6]))
    cut = st.sampled_from([0, 1, rows - 1, rows]) | st.integers(0, rows)
    return np.split(table, sorted([draw(cut), draw(cut)]))


def check_laws(new, read, update=update_all_columns, *, weights_repeat=True, tolerance=1e-12):
    """Check the accumulators that `new()` makes.

    `read(accumulator)` gives a sequence of results, each compared relative to its largest entry.
    `update(accumulator, rows, fweights)` adds a 2-D array of rows; `fweights` may be None.
    Clear `weights_repeat` if a repeated row differs from a weight of two, as it does under forgetting.
    """

    def summary(*parts, fweights=None):
        accumulator = new()
        for rows in parts:
            update(accumulator, rows, fweights)
        return accumulator

    def assert_same(law, actual, expected, tolerance=tolerance):
        for found, wanted in zip(read(actual), read(expected), strict=True):
            found, wanted = np.asarray(found, float), np.asarray(wanted, float)
            assert np.isfinite(wanted).any(), f"{law}: nothing finite to compare"
            slack = tolerance * np.nanmax(np.abs(wanted))
            np.testing.assert_allclose(found, wanted, rtol=0, atol=slack, err_msg=law, strict=True)

    @given(three_parts())
    def check(parts):
        table = np.vstack(parts)
        whole, (a, b, c) = summary(table), map(summary, parts)
        before = pickle.dumps((a, b, c, whole))

        assert_same("streamed equals whole", summary(*parts), whole)
        assert_same("merged equals streamed", (a + b) + c, summary(*parts))
        assert_same("merging is associative", a + (b + c), (a + b) + c)
        assert_same("sum merges in order", sum([a, b, c]), (a + b) + c, tolerance=0)
        assert_same("empty is neutral on the left", new() + whole, whole, tolerance=0)
        assert_same("empty is neutral on the right", whole + new(), whole, tolerance=0)
        assert_same("pickling keeps every bit", pickle.loads(pickle.dumps(whole)), whole, tolerance=0)
        if weights_repeat:
            repeats = np.arange(len(table)) % 3
            weighted, repeated = summary(table, fweights=repeats), summary(table.repeat(repeats, axis=0))
            assert_same("a weight of two is a repeat, and of zero an absence", weighted, repeated)

        for derived in (a + b, new() + whole, whole + new(), whole.copy(), sum([c])):
            update(derived, table, None)
        assert pickle.dumps((a, b, c, whole)) == before, "operands stay untouched"
        assert np.array_equal(np.vstack(parts), table), "input stays untouched"

    check()
