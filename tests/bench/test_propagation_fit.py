import csv

import numpy as np
from bench.clouds import cloud

from fedcwan.simulations.bench.experiments import _draws, propagation


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_it_fits_with_and_without_each_data_set(bench, data, tmp_path, monkeypatch):
    for number, name in enumerate(("office31", "reuters")):
        (data / name).mkdir()
        for seed, domain in enumerate(("north_resnet18", "south_resnet18")):
            values, labels = cloud(12, seed, n_classes=4, per_class=20 + seed, centres_seed=7 + number)
            np.savez(data / name / f"{domain}.npz", X=values, y=labels)
    monkeypatch.setattr(propagation, "FACTORS", (2.0,))
    monkeypatch.setattr(propagation, "generated_tables", lambda seed: [])
    monkeypatch.setattr(propagation, "real_tables", lambda seed: _draws.generated_tables(seed)[:1])
    status, printed = bench("propagation", "--task", "office31", "--task", "reuters")
    assert status == 0, printed
    weights, left_out, ablation = (
        rows_of(tmp_path / "out" / f"propagation{end}.csv") for end in ("", "-2", "-3")
    )
    assert [row["Weight"] for row in weights] == list(propagation.START)
    assert [row["Data set"] for row in left_out] == ["office31", "reuters"]
    assert all(float(row["Fitted without it"]) > 90 for row in left_out)
    assert [row["Without"] for row in ablation] == list(propagation.ABLATIONS)


def test_it_names_the_folders_that_it_needs(bench):
    status, printed = bench("propagation")
    assert (status, "office_caltech10" in printed) == (2, True)
