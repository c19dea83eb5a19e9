"""What the target's own files must not hold."""

import stat

import numpy as np
import pandas as pd
import pytest
from method.sites import few, site
from safetensors.numpy import load_file


@pytest.fixture
def run(fedcwan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(frame, *options):
        if frame is not None:
            frame.to_csv("target.csv", index=False)
        status, output = fedcwan("simulate", "--target", "target.csv", "--out", "run", *options)
        assert status == 0, output
        return load_file("run/model.safetensors")

    return run


@pytest.mark.parametrize("kind", ["table", "features"])
def test_no_array_spans_the_rows_of_a_wide_table(run, kind):
    rng, y = np.random.default_rng(0), np.arange(120) % 3
    values = rng.gamma(2, size=(120, 300)) + rng.random((3, 300))[y]
    frame = pd.DataFrame(values).add_prefix("gene ").assign(label=np.where(few(y, 5) < 0, None, y))
    # The knots are each column's own quantiles, and tie no column to another.
    arrays = [
        a for name, a in run(frame, "--kind", kind).items() if name not in ("linear_knots", "linear_heights")
    ]
    assert max(min(array.shape) for array in arrays if array.ndim == 2) <= 3


def test_a_word_that_one_text_uses_leaves_no_weight(run):
    rng, y = np.random.default_rng(0), np.arange(120) % 3
    counts = np.hstack([rng.poisson(0.3 + (np.arange(200) % 3 == y[:, None])), np.diag(np.arange(120) + 1)])
    np.savez("texts.npz", X=counts, y=few(y, 5))
    arrays = run(None, "--target", "texts.npz")
    assert arrays["shortcut_weight"][:200].all()
    assert not arrays["shortcut_weight"][200:].any()
    assert np.ptp(arrays["scales"][200:]) == 0


def test_no_threshold_scale_or_knot_is_one_row_s_value(run):
    X, _ = site(0, 900)
    X = X.assign(dose=np.where(X.index == 7, 123.456, 0), lab=X.age.where(X.index < 3) + 50)
    arrays = run(X.assign(label=np.where(X.index < 800, X.age * X.pulse > 0, None)))
    values = X[sorted(X.columns, key=lambda name: name.replace(" ", ""))].to_numpy()
    is_split = arrays["forest_children"][:, 0] != np.arange(len(arrays["forest_columns"]))
    columns, thresholds = arrays["forest_columns"][is_split], arrays["forest_thresholds"][is_split]
    encoded = 4 * np.arcsinh((values - arrays["origins"]) / arrays["scales"] / 4)
    assert len(columns) > 100
    assert np.mean(np.nanmin(np.abs(encoded[:, columns] - thresholds), axis=0) < 1e-6) < 0.02
    for name in ("dose", "lab"):
        place = sorted(X.columns).index(name)
        assert (arrays["origins"][place], arrays["scales"][place]) == (0, np.inf)
        assert not arrays["linear_knots"][place].any()


@pytest.mark.parametrize("method", ["federated", "cwan"])
def test_no_name_and_no_rare_category_is_in_a_model_or_a_kit(run, fedcwan, tmp_path, method):
    X, y = site(0, 240, own=0)
    person = X.index // 6
    frame = X.assign(
        patient_id=[f"Zx{number}" for number in person],
        gp=np.where(person % 2, "Dr Berg", "Dr Cole"),
        height=np.where(person == 3, 911.123, person),
        last_name=np.array(["Abara", "Brook", "Chen", "Dahl"])[person % 4],
        kin=[f"Ibsen{number}" for number in person],
        ward=np.where(person == 3, "isolation", np.where(person % 2, "east", "west")),
        label=np.where(few(y, 9) < 0, None, y),
    )
    arrays = run(frame, "--method", method)
    assert arrays.get("linear_knots", np.zeros(1)).max() < 900
    options = "--host", "127.0.0.1:8443", "--site", "north", "--target", "target.csv"
    assert fedcwan("init", "study", *options, "--share", "all")[0] == 0
    for file in ("run/model.safetensors", "study/north.kit"):
        content = (tmp_path / file).read_bytes()
        assert b"east" in content
        assert not any(word in content for word in (b"Abara", b"Ibsen", b"Zx1", b"Berg", b"isolation"))


def test_files_about_rows_are_their_owner_s_alone(run, fedcwan, tmp_path):
    X, y = site(0)
    run(X.assign(label=np.where(few(y, 5) < 0, None, y)))
    assert fedcwan("predict", "run", "target.csv", "--out", "new.csv")[0] == 0
    for file in ("run/predictions.csv", "run/label_next.csv", "run/model.safetensors", "new.csv"):
        assert stat.S_IMODE((tmp_path / file).stat().st_mode) == 0o600
