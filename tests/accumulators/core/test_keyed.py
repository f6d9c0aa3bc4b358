import functools
from collections import Counter

import numpy as np
import pytest

from chanford.accumulators.core.keyed import Keyed, Pile, add_at, sort_rows
from chanford.sources.columns.labels import number_keys


def tally(keys):
    runs = sort_rows(np.asarray(keys))
    return Pile((Keyed(runs.keys, np.diff(runs.bounds)[:, None] * 1.0),))


def total(*batches, merge_at=add_at):
    pile = functools.reduce(lambda a, b: a.plus(b, merge_at), map(tally, batches))
    keys, states = pile.merged(merge_at)
    return list(zip(keys.tolist(), states[:, 0].tolist(), strict=True))


@pytest.mark.parametrize(
    "keys",
    [
        np.array([127, -128, 127, 0], np.int8),
        np.array([2**63 + 1, 2**63 - 1, 2**63 + 1], np.uint64),
        np.array([2**63 - 1, -(2**63), 0, 0]),
        np.array(["b", "", "ab", "b"]),
        np.array([True, False, True]),
        np.array([], int),
        np.array([-126, -128, -126, -128], np.int8),
        np.array([2**63 - 1, 2**63 - 3, 2**63 - 1]),
        np.array([0.0, -1.5, -0.0, np.inf], np.float32),
        np.array([b"abcdefghi", b"abcdefghj", b"a", b"a"]),
        np.array(["abc", "ab", "abc"], ">U3"),
        np.array([3, 1, 3, 2], ">i8")[::-1],
        np.array(["2021", "2020", "2021"], "M8[D]"),
        np.array([2**70, 1, 2**70], object),
    ],
)
@pytest.mark.parametrize("repeats", [1, 70])
def test_runs_are_sorted_and_stable(keys, repeats):
    keys = np.tile(keys, repeats) if repeats > 1 else keys
    runs = sort_rows(keys)
    assert runs.keys.tolist() == sorted(set(keys.tolist()))
    for key, start, stop in zip(runs.keys, runs.bounds, runs.bounds[1:], strict=False):
        assert runs.order[start:stop].tolist() == np.flatnonzero(keys == key).tolist()


@pytest.mark.parametrize("dtype", ["i8", "u4", "f8", "U11"])
@pytest.mark.parametrize("count", [3, 400_000])
def test_numbering_agrees_with_numpy(rng, dtype, count):
    keys = rng.choice(rng.integers(2**32, size=count), 500_000).astype(dtype)
    for found, expected in zip(number_keys(keys), np.unique(keys, return_inverse=True), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_new_keys_may_arrive_in_any_part(rng):
    batches = [rng.integers(-k, k + 1, rng.integers(30)) for k in range(200)]
    assert total(*batches) == sorted(Counter(np.concatenate(batches).tolist()).items())


def test_small_parts_do_not_copy_every_state():
    merged = []
    total(
        np.arange(500), *[[k] for k in range(2000)], merge_at=lambda _, slots, __: merged.append(len(slots))
    )
    assert sum(merged) < 3 * 2500


def test_keys_of_different_dtypes_stay_apart():
    assert total([2**62 + 1], np.array([2**62], np.uint64)) == [(2**62, 1), (2**62 + 1, 1)]
    assert total([1], np.array([2**64 - 1], np.uint64)) == [(1, 1), (2**64 - 1, 1)]
    assert total([1, 2], [2.0]) == [(1, 1), (2, 2)]
    assert total([], ["a"], ["abc", "a"]) == [("a", 2), ("abc", 1)]


@pytest.mark.parametrize(("first", "second"), [([1, 2, 3], ["1"]), ([2**60, 1, 2], [0.5])])
def test_keys_that_cannot_be_compared_are_refused_at_once(first, second):
    with pytest.raises(TypeError, match="one type"):
        tally(first).plus(tally(second), add_at)
