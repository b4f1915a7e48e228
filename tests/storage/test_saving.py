import errno
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesformula as bf
from bayesformula.storage.migration import FORMAT
from tests.seeds import shifted
from tests.storage.examples import examples, simulated, small_fit
from tests.storage.superseded import rows

DATA = simulated()
RELEASED = sorted(Path(__file__).parent.glob("format*/*.nc"))


def fit(file, formula="time ~ x + half", data=DATA, **options):
    return bf.fit(formula, data, file=file, **{"seed": 1, "progress": False} | options)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("fits") / "new folder" / "fit"
    fit(path)
    return path


@pytest.fixture
def saved(original, tmp_path):
    return Path(shutil.copy(original, tmp_path))


@pytest.mark.parametrize("name", examples())
def test_a_loaded_fit_is_the_saved_one(name, tmp_path):
    fresh = small_fit(name)
    fresh.save(tmp_path / "fit.nc")
    loaded = bf.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fresh)
    assert str(loaded.prior_summary()) == str(fresh.prior_summary())
    assert loaded.idata.identical(fresh.idata)
    pd.testing.assert_frame_equal(loaded.draws(), fresh.draws(), check_exact=True)
    for new in [DATA[:5]] if name == "summary_data" else [DATA[:5], None]:
        xr.testing.assert_identical(loaded.posterior_predict(new), fresh.posterior_predict(new))
    for group, stored in az.from_netcdf(tmp_path / "fit.nc").children.items():
        if group != "bayesformula":
            xr.testing.assert_equal(stored.to_dataset(), fresh.idata[group].to_dataset())


@pytest.mark.filterwarnings("ignore::bayesformula.errors.BayesFormulaWarning")
@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_released_format_opens_whole(path):
    loaded = bf.load(path)
    group = "prior" if path.stem == "prior_only" else "posterior"
    stored = xr.load_dataset(path, group=group, engine="h5netcdf")
    xr.testing.assert_equal(loaded.idata[group].to_dataset(), stored)
    # The stored values must still mean what they did: the model derives them from theta again.
    result = loaded._result
    derived = result.model.scalars(result.priors, result.draws.theta, result.draws.effects)
    for name, values in result.draws.scalars.items():
        np.testing.assert_allclose(derived[name], values, atol=1e-12)
    assert "Draws: 40" in str(loaded)
    assert np.isfinite(loaded.posterior_predict(rows()[1:6])).all()
    if path.stem in examples():
        assert list(loaded.update(progress=False).draws()) == list(loaded.draws())


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_each_kind_of_model_has_a_file_of_each_format(version):
    for name in examples(version):
        with h5py.File(Path(__file__).parent / f"format{version}" / f"{name}.nc") as file:
            assert file.attrs["bayesformula_format"] == version


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=60, tz="UTC"),
        pd.MultiIndex.from_product([range(30), ["a", "b"]]),
        pd.Index([7] * 60, name="x"),
        pd.Index([1, "a"] * 30),
    ],
    ids=["dates", "levels", "repeated", "mixed"],
)
def test_any_row_labels_can_be_saved(index, tmp_path):
    fresh = fit(tmp_path / "fit", data=DATA.set_axis(index))
    loaded = bf.load(tmp_path / "fit")
    np.testing.assert_array_equal(loaded.posterior_epred(), fresh.posterior_epred())
    assert loaded.idata.observed_data.sizes == {"obs": 60}


@pytest.mark.filterwarnings("error::bayesformula.errors.BayesFormulaWarning")
@pytest.mark.parametrize(
    "change",
    [{}, {"data": DATA.assign(v0=0)}, {"cores": 1}, {"data": DATA[DATA.columns[::-1]]}],
    ids=["nothing", "an unused column", "cores", "column order"],
)
def test_the_same_fit_is_reused(saved, change):
    before = saved.stat()
    assert fit(saved, **change).draws().equals(bf.load(saved).draws())
    assert saved.stat().st_ino == before.st_ino


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prior": bf.prior("normal(0, 1)", coef="x")}, "the prior on b_x"),
        ({"prior": bf.prior("", coef="x", lb=0)}, "the prior on b_x"),
        ({"data": DATA.assign(x=DATA["x"] + 1e-9)}, r"the data \(x\)"),
        ({"data": DATA[1:]}, "60 rows to 59"),
        ({"data": DATA.assign(half=DATA["half"].cat.rename_categories(["y", "a"]))}, "half"),
        ({"data": DATA.assign(half=DATA["half"].cat.reorder_categories(["a", "z"]))}, "half"),
        ({"formula": "time ~ x"}, "the model"),
        ({"family": "lognormal"}, "the model"),
        ({"seed": 2}, rf"seed \({shifted(1)} to {shifted(2)}\)"),
        ({"target_accept": 0.9}, "target_accept"),
        ({"sample_prior": "only", "prior": bf.prior("normal(0, 1)")}, "sample_prior"),
    ],
)
def test_any_change_refits_and_says_so(saved, change, message):
    with pytest.warns(bf.BayesFormulaWarning, match=f"Refitting.*{message}"):
        refitted = fit(saved, **change)
    assert refitted.draws().equals(fit(None, **change).draws())
    assert bf.load(saved).draws().equals(refitted.draws())


def newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["bayesformula_format"] = 99


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("time,x\n1,2\n"), "not a bayesformula fit"),
        (lambda path: h5py.File(path, "w").close(), "not a bayesformula fit"),
        (lambda path: path.write_bytes(path.read_bytes()[:50_000]), "truncated"),
        (newer, "format 99"),
    ],
)
def test_other_files_are_refused_and_left_alone(saved, spoil, message):
    good = bf.load(saved)
    spoil(saved)
    content = saved.read_bytes()
    for attempt in (bf.load, fit, good.save):
        with pytest.raises(bf.StorageError, match=message):
            attempt(saved)
    assert saved.read_bytes() == content


def test_a_flipped_bit_is_refused_or_harmless(saved):
    content, expected = saved.read_bytes(), bf.load(saved).draws()
    refused = 0
    for place in np.random.default_rng(0).integers(len(content), size=40):
        saved.write_bytes(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        try:
            assert bf.load(saved).draws().equals(expected)
        except bf.StorageError:
            refused += 1
    assert refused


def test_a_full_disk_loses_neither_the_old_fit_nor_the_new(saved, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    content = saved.read_bytes()
    monkeypatch.setattr("os.fsync", full)
    with pytest.warns(bf.BayesFormulaWarning, match="No space left|Refitting"):
        new = fit(saved, seed=2)
    with pytest.raises(bf.StorageError, match="No space left"):
        new.save(saved)
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == content


@pytest.mark.parametrize("error", [TypeError, ValueError, MemoryError])
def test_no_failure_in_saving_loses_the_fit(error, tmp_path, monkeypatch):
    def fail(*args, **options):
        raise error("no such luck")

    monkeypatch.setattr(h5py.Group, "create_dataset", fail)
    with pytest.warns(bf.BayesFormulaWarning, match="no such luck.*returned all the same"):
        new = fit(tmp_path / "fit.nc")
    assert len(new.draws()) == 4000
    with pytest.raises(bf.StorageError, match="no such luck"):
        new.save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


def test_arrays_larger_than_a_chunk_are_saved_in_several(tmp_path, monkeypatch):
    monkeypatch.setattr("bayesformula.storage.netcdf._CHUNK_BYTES", 500)
    fresh = small_fit("multilevel")
    fresh.save(tmp_path / "fit.nc")
    with h5py.File(tmp_path / "fit.nc") as file:
        assert 8 * np.prod(file["posterior/r_who"].chunks) <= 500
    assert bf.load(tmp_path / "fit.nc").draws().equals(fresh.draws())


def test_a_file_cannot_smuggle_code_into_its_formula(saved):
    with h5py.File(saved, "r+") as file:
        manifest = file["bayesformula/manifest"][()].tobytes()
        del file["bayesformula/manifest"]
        changed = manifest.replace(b"time ~ x", b"time ~ __import__('os').getpid()")
        file["bayesformula/manifest"] = np.frombuffer(changed, np.uint8)
    with pytest.raises(bf.SpecificationError):
        bf.load(saved)


def test_a_file_that_xarray_has_open_can_be_loaded_and_replaced(original, tmp_path):
    path = shutil.copy(original, tmp_path / "fit")
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        expected = tree["posterior"]["sigma"].values.ravel()
        loaded = bf.load(path)
        # Windows replaces a file only once it is closed.
        refused = pytest.raises(bf.StorageError, match="has the file open, close it")
        with refused if sys.platform == "win32" else nullcontext():
            loaded.save(path)
    assert list(tmp_path.iterdir()) == [path]
    bf.load(path).save(path)
    np.testing.assert_array_equal(loaded.draws()["sigma"], expected)
