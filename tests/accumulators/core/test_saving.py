"""State files: whole, exact, the same from release to release, and safe to read when damaged."""

import contextlib
import datetime
import decimal
import errno
import hashlib
import json
import os
import struct
import uuid
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from saved.write import EXAMPLES, FOLDER, FRAME, KEYS, X, Y, y

import chanford as cf

every_example = pytest.mark.parametrize("name", EXAMPLES)


def insides(value):
    """Everything that an object holds, under whatever names, in a form that compares exactly."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, repr(value.tolist())
    if isinstance(value, dict):
        return {key: insides(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value), [insides(item) for item in value]
    if type(value).__module__.startswith("chanford"):
        return type(value), insides(value.__reduce_ex__(4)[1:3])
    return repr(value)


def resumed(accumulator):
    """The accumulator's results after some more rows."""
    options = {"by": KEYS[::-1]} if hasattr(type(accumulator), "keys") else {}
    named = "region" in (getattr(accumulator, "columns", None) or ())
    rows = pd.DataFrame({"x": X[:, 1], "region": ["east", *KEYS[1:]]}) if named else X + 0.1
    rows = FRAME if "a" in (getattr(accumulator, "columns", None) or ()) else rows
    targets = Y if hasattr(accumulator, "fit") and not options and np.ndim(accumulator.fit().ssr) else y
    options |= (
        {"on": np.arange(20, 32).astype("M8[D]")}
        if getattr(accumulator, "halflife", None) == 3 * 86400
        else {}
    )
    accumulator.update(
        rows, *[targets][: "Regression" in type(accumulator).__name__ and rows is not FRAME], **options
    )
    accumulator = getattr(accumulator, "current", accumulator)
    if hasattr(accumulator, "fit"):
        return accumulator.count, accumulator.fit().params, accumulator.fit().bse
    if hasattr(accumulator, "hat_diagonal"):
        return accumulator.count, accumulator.hat_diagonal(X)
    return accumulator.count, accumulator.mean(), getattr(accumulator, "cov", accumulator.var)()


def taken_apart(path, version=4):
    """The header and the arrays' bytes, read by the documented layout alone."""
    content = path.read_bytes()
    magic, found, length = struct.unpack_from("<8sIQ", content)
    assert (magic, found, content[-32:]) == (b"CHANFORD", version, hashlib.sha256(content[:-32]).digest())
    return json.loads(content[20 : 20 + length]), content[20 + length : -32]


def put_together(path, header, arrays, version=4):
    text = json.dumps(header).encode()
    content = struct.pack("<8sIQ", b"CHANFORD", version, len(text)) + text + arrays
    path.write_bytes(content + hashlib.sha256(content).digest())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.cf"


@every_example
def test_nothing_is_lost_and_resuming_changes_no_bit(name, path):
    original = EXAMPLES[name]()
    original.save(path)
    loaded = cf.load(path)
    assert insides(loaded) == insides(original)
    for found, expected in zip(resumed(loaded), resumed(original), strict=True):
        assert_array_equal(found, expected)


@every_example
def test_files_of_the_current_format_load_and_are_still_what_is_written(name, path):
    loaded = cf.load(FOLDER / f"{name}.cf")
    loaded.save(path)
    assert path.read_bytes() == (FOLDER / f"{name}.cf").read_bytes()
    for found, expected in zip(resumed(loaded), resumed(EXAMPLES[name]()), strict=True):
        assert_allclose(found, expected, rtol=1e-12)  # the last bits depend on the processor


@pytest.mark.parametrize(
    ("version", "name"),
    [(k, old.stem) for k in (1, 2, 3) for old in sorted(FOLDER.with_name(f"format-{k}").iterdir())],
)
def test_files_of_earlier_formats_open_whole(version, name, path):
    cf.load(old := FOLDER.with_name(f"format-{version}") / f"{name}.cf").save(path)
    (before, arrays), (after, _) = taken_apart(old, version), taken_apart(path)
    assert before["state"].keys() <= after["state"].keys()
    assert arrays[-64:] in path.read_bytes()
    saved = slice(
        2 if name == "regression-halflife" else None
    )  # those formats had no errors under a halflife
    for found, expected in zip(resumed(cf.load(path))[saved], resumed(EXAMPLES[name]())[saved], strict=True):
        assert_allclose(found, expected, rtol=1e-12)


def test_an_earlier_fit_with_a_halflife_gains_errors_that_become_exact():
    migrated = cf.load(FOLDER.with_name("format-3") / "regression-halflife.cf")
    fit, fresh, decays = migrated.fit(), EXAMPLES["regression-halflife"](), 0.5 ** (np.arange(12)[::-1] / 3)
    steady = (
        np.linalg.inv(np.cov(X - X[0], rowvar=False, aweights=decays, ddof=0))
        * (decays @ decays)
        / decays.sum() ** 2
    )
    assert_allclose(fit.bse[1:] ** 2, fit.scale * steady.diagonal(), rtol=1e-12)
    assert_allclose(
        *(each.update(np.tile(X, (12, 1)), np.tile(y, 12)).fit().bse for each in (migrated, fresh)),
        rtol=1e-12,
    )


def test_a_fit_of_format_1_gains_what_it_lacked():
    migrated, fresh = (
        cf.load(FOLDER.with_name("format-1") / "regression-named.cf"),
        EXAMPLES["regression-named"](),
    )
    assert_allclose(*(each.update(FRAME).fit().bse for each in (migrated, fresh)), rtol=1e-12)
    migrated, fresh = (
        cf.load(FOLDER.with_name("format-1") / "regression-halflife.cf").fit(),
        EXAMPLES["regression-halflife"]().fit(),
    )
    assert_allclose([migrated.rmse, migrated.llf], [fresh.rmse, fresh.llf], rtol=1e-12)


def test_every_kind_of_accumulator_has_an_example():
    public = (getattr(cf, name) for name in cf.__all__ if name[0].isupper())
    kinds = {kind for kind in public if hasattr(kind, "merge")}
    assert kinds <= {type(make()) for make in EXAMPLES.values()}


def test_the_documented_layout_gives_the_covariance(path):
    cf.Covariance().update([[1, 3], [2, 1], [3, 2]]).save(path)
    header, arrays = taken_apart(path)
    sizes = [8 * np.prod(entry["shape"]) for entry in header["arrays"]]
    position = header["state"]["summary"]["states"]["$array"]
    state = np.frombuffer(arrays, "<f8", offset=sum(sizes[:position]))
    assert_array_equal(state[[0, 3, 5, 7]], [2, 3, 3, 2])
    assert_allclose(state[9:11], [2, 2])
    assert_allclose(state[13:16] / state[7], [1, -0.5, 1])


def test_the_bound_on_removals_survives(path):
    outliers = 3.0 ** np.arange(20, 2, -1)
    cf.Variance().update([*outliers, 1, 2, 3]).save(path)
    with pytest.raises(cf.PrecisionError):
        [cf.load(path).remove([outlier]).save(path) for outlier in outliers]


NAMES = [
    *["", 'naïve\n"☃" \ud800', "$array", 7, 2**70, True, None, 0.1, float("inf"), b"\xff", ("a", (1, None))],
    *[datetime.date(2020, 2, 29), datetime.datetime(2020, 1, 1, 1, 1, 1, 1), datetime.time(9, 30)],
    *[datetime.timedelta(-3, 5, 7), decimal.Decimal("1.10"), uuid.UUID(int=5), np.datetime64("2020-03")],
    *[pd.Timestamp("2020-10-25 00:30:00.000000001", tz="UTC").tz_convert("Europe/Berlin"), pd.Timedelta(5)],
    *[pd.Period("2020Q1"), pd.Interval(0.5, 2.0, "left"), pd.NaT],
]


@pytest.mark.parametrize("name", NAMES, ids=lambda name: type(name).__name__)
def test_names_keep_their_type(name, path):
    cf.Variance().update_one({name: 1.0, "other": 2.0}).save(path)
    loaded = cf.load(path)
    assert repr(loaded.columns) == repr([name, "other"])
    assert_array_equal(loaded.update_one({"other": 4.0, name: 3.0}).mean(), [2, 3])


@pytest.mark.parametrize(
    "columns", [["a", "b"], np.array([5, 3]), pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), [np.nan, 1.5]]
)
def test_pandas_labels_come_back(columns, path):
    original = cf.Covariance().update(pd.DataFrame(X, columns=columns))
    original.save(path)
    pd.testing.assert_frame_equal(cf.load(path).cov(), original.cov(), check_exact=True)


@pytest.mark.parametrize(
    "keys",
    [
        [5, -1],
        [0.5, np.inf],
        [True, False],
        [b"a", b"bc"],
        np.array([1, 2], "M8[D]"),
        [decimal.Decimal(k) for k in "12"],
    ],
    ids=str,
)
def test_group_keys_come_back(keys, path):
    original = cf.GroupedCovariance().update(X, by=np.tile(keys, 6)).update(X[:1], by=keys[:1])
    original.save(path)
    assert_array_equal(cf.load(path).keys, original.keys, strict=True)
    assert_array_equal(cf.load(path).cov(), original.cov())


@pytest.mark.parametrize("kind", [cf.Covariance, cf.GroupedCovariance])
def test_a_state_with_columns_but_no_rows(kind, path):
    options = {"by": KEYS[:0]} if kind is cf.GroupedCovariance else {}
    for original in (kind().update(X[:0], **options), cf.Window(kind(), 2).update(X[:0], **options)):
        original.save(path)
        assert insides(cf.load(path)) == insides(original)


@pytest.mark.parametrize(
    "levels",
    [
        pd.Categorical(list("cab") * 4, list("cdba")),
        [3, 1, 2] * 4,
        pd.to_datetime(["2020", "2021", "2019"] * 4),
    ],
    ids=["declared", "numbers", "dates"],
)
def test_levels_come_back_even_with_no_numeric_column(levels, path):
    frame = pd.DataFrame({"kind": levels})
    for original in (
        cf.Regression().update(frame, y, categorical=["kind"]),
        cf.Leverage().update(frame, categorical=["kind"]),
    ):
        original.save(path)
        assert insides(cf.load(path)) == insides(original)


def test_a_failed_save_leaves_the_earlier_file_and_no_other(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    cf.Variance().update([1, 2, 3]).save(path)
    with pytest.raises(TypeError, match="cannot save the name frozenset"):
        cf.Variance().update_one({frozenset(): 1}).save(path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left.*state\.cf"):
        cf.Variance().update([5]).save(path)
    assert (cf.load(path).var(), list(path.parent.iterdir())) == (1, [path])


def test_a_subclass_is_not_saved_as_its_parent(path):
    with pytest.raises(TypeError, match="cannot save a Mine"):
        type("Mine", (cf.Variance,), {})().save(path)


def test_files_that_are_not_states_are_named(path):
    with pytest.raises(FileNotFoundError, match=r"state\.cf"):
        cf.load(path)
    for content, cause in ((b"", "is empty"), (b"a,b\n1,2\n", "is not a saved chanford state")):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"state\.cf {cause}"):
            cf.load(path)


def test_a_newer_file_says_to_upgrade(path):
    put_together(path, {}, b"", version=5)
    with pytest.raises(ValueError, match=r"state\.cf has format 5.*Upgrade"):
        cf.load(path)
    put_together(path, {"arrays": [], "state": {"kind": "Skewness"}}, b"")
    with pytest.raises(ValueError, match=r"state\.cf holds a 'Skewness'.*Upgrade"):
        cf.load(path)


def test_every_cut_and_every_changed_byte_is_noticed(path):
    cf.Covariance().update(X).save(path)
    content = path.read_bytes()
    for k in range(len(content)):
        for damaged in (content[:k], content[:k] + bytes([content[k] ^ 1]) + content[k + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"state\.cf is"):
                cf.load(path)


def places(tree):
    """Every (container, key) in a JSON document."""
    keys = tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    for key in keys:
        yield tree, key
        yield from places(tree[key])


ODD_VALUES = [None, True, -1, 0, 1, 2, 3, 10**12, 0.5, "", "O", "<i8", "Variance", "Covariance", "Regression"]
ODD_VALUES += [[], [1], [2, 2], {}, {"$array": 0}, {"$array": 1}, {"$eval": ["1"]}]


@settings(max_examples=20 * settings.default.max_examples)
@given(st.sampled_from(list(EXAMPLES)), st.integers(0, 2**32))
def test_a_wrong_header_with_a_right_checksum_is_refused_or_harmless(tmp_path_factory, name, seed):
    """As a faulty writer would leave it. Kernels must never be handed a state of the wrong size."""
    path, rng = tmp_path_factory.getbasetemp() / "odd.cf", np.random.default_rng(seed)
    EXAMPLES[name]().save(path)
    header, arrays = taken_apart(path)
    container, key = (every := list(places(header)))[rng.integers(len(every))]
    container[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    put_together(path, header, arrays)
    try:
        loaded = cf.load(path)
    except ValueError as error:
        assert "odd.cf" in str(error)  # noqa: PT017
    else:
        with contextlib.suppress(TypeError, ValueError), warnings.catch_warnings(action="ignore"):
            resumed(loaded)
