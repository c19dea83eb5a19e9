"""The privacy bound itself, from a file's bytes to the summary."""

import numpy as np
import pandas as pd
import pytest
from deploy.support import train_request
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from fedcwan.client.privacy import Budget, rho_of, secure_noise, seeded_noise, total_epsilon
from fedcwan.client.private_summary import private_release, private_units
from fedcwan.client.source import PrivateSource
from fedcwan.common.errors import InputError
from fedcwan.common.messages import PrivateSummary, SummaryRequest
from fedcwan.common.reading import ReadOptions, read_site
from fedcwan.common.site_data import Column, Layout, SiteData
from fedcwan.common.study import Study
from fedcwan.common.wire import to_bytes
from fedcwan.simulations.federated import source_of

STUDY = Study(
    classes=("ill", "well", "dead"),
    shared_columns=(
        Column(name="age"),
        Column(name="smoker"),
        Column(name="dose"),
        Column(name="sex", categories=("female", "male")),
        Column(name="group", categories=("+", "-", "weak")),
    ),
)
HEADER = "patient_id,age,smoker,dose,sex,group,own,label"
# Ties, gaps, huge values, and what would change how a whole column is read.
CELLS = (
    ["", "0", "-0", "54", "54", "61.5", "1e150", "-1e308", "inf", "5e-324", "old", "<5", "2024-03-01"],
    ["", "yes", "no", "no", "1", "2", "-1", "unknown"],
    ["", "", "", "3", "3 mg", "1e9"],
    ["", "F", "M", "male", "Female", "x", "2"],
    ["", "+", "-", "-", "weak", "w"],
    ["", "7", "text"],
    ["ill", "ill", "well", "well", "dead", "I", "other", ""],
)
ROW = st.tuples(*map(st.sampled_from, CELLS))


def cost_between(first, second, study, epsilon):
    """Returns the ρ between two tables, when the second is given the first's noisy results step by step."""
    noise, steps, costs = seeded_noise(0), [], []

    def record(values, scale):
        steps.append((values, scale, noise(values, scale)))
        return steps[-1][2]

    def replay(values, scale):
        earlier, earlier_scale, result = steps[len(costs)]
        assert (values.shape, scale) == (earlier.shape, earlier_scale)
        costs.append(np.square((values - earlier) / scale).sum() / 2)
        return result

    def messages(data, own):
        release = private_release(data, study, epsilon, own)
        source = PrivateSource(private_units(data, study, release, own), study, 0)
        # One bridge more than the budget is for, with thresholds as steep as the schema allows.
        requests = [train_request(study, seed) for seed in range(3 * bool(release.reserve))]
        requests = [own.model_copy(update={"bridge_weight": 2000 * own.bridge_weight}) for own in requests]
        return [to_bytes(source.answer(1, request), study) for request in (SummaryRequest(), *requests)]

    # So nothing of the rows reaches a message but through those results.
    assert messages(first, record) == messages(second, replay)
    assert len(costs) == len(steps)
    return sum(costs)


def read(path, lines, study=STUDY):
    path.write_text("\n".join([HEADER, *lines]) + "\n")
    return read_site(path, ReadOptions(private_in=study), name="north", role="source")


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(ROW, max_size=6),
    copies=st.sampled_from([1, 4, 300]),
    visits=st.lists(ROW, min_size=1, max_size=3),
    epsilon=st.sampled_from([0.5, 4, 60]),
    study=st.sampled_from([STUDY, STUDY, STUDY.model_copy(update={"shared_columns": ()})]),
)
def test_one_person_moves_the_measurements_no_more_than_the_budget(
    tmp_path_factory, rows, copies, visits, epsilon, study
):
    path = tmp_path_factory.getbasetemp() / "neighbour.csv"
    rows = [("50", "no", "", "F", "-", "1", "ill"), *rows] * copies
    lines = [",".join([str(number), *row]) for number, row in enumerate(rows, start=1)]
    own = [",".join(["9999", *row]) for row in visits]
    tables = read(path, lines, study), read(path, [*own[:1], *lines, *own[1:]], study)
    assert cost_between(*tables, study, epsilon) <= rho_of(epsilon)


@pytest.mark.parametrize("value", [0, np.nan, 1e30])
def test_the_rounds_of_a_large_site_stay_within_the_budget(value):
    rng, columns = np.random.default_rng(0), tuple(Column(name=str(index)) for index in range(4))
    study = Study(classes=("a", "b"), shared_columns=columns)
    values, labels = np.vstack([rng.normal(size=(3000, 4)), np.full(4, value)]), np.arange(3001) % 2
    first, second = (
        SiteData("north", values[:n], Layout(width=4), labels[:n], study.classes) for n in (3000, 3001)
    )
    assert private_release(first, study, 4, seeded_noise(0)).reserve
    assert 0 < cost_between(first, second, study, 4) <= rho_of(4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("width", "classes"), [(8, 2), (80, 12)])
@pytest.mark.parametrize("size", [0, 1e-30, 1, -3e38])
def test_the_same_holds_for_features(form, width, classes, size):
    rng, names = np.random.default_rng(width), tuple(map(str, range(classes)))
    columns = tuple(Column(name=str(index)) for index in range(width))
    study = Study(classes=names, shared_columns=columns, shared_as_features=True)
    values, labels = rng.poisson(1, (201, width)).astype(np.float32), rng.integers(classes, size=201)
    values[200] = size * rng.random(width)
    first, second = (
        SiteData("north", form(values[:n]), Layout(width=width), labels[:n], names) for n in (200, 201)
    )
    assert 0 < cost_between(first, second, study, 4) <= rho_of(4)


@pytest.mark.parametrize("rows", [1, 4, 5, 40, 3000])
def test_no_shape_and_no_error_depends_on_the_rows(tmp_path, rows):
    def shapes(lines, seed):
        source = source_of(read(tmp_path / "north.csv", lines), STUDY, 4, seed)
        reply, means = source.answer(0, SummaryRequest()), source.answer(1, train_request(STUDY, 0))
        arrays = {name: getattr(reply, name).shape for name in PrivateSummary.specs()}
        sizes = [len(to_bytes(message, STUDY)) for message in (reply, means)]
        return arrays, reply.codes.tolist(), reply.classes.tolist(), means.units.tolist(), sizes

    alike = [f"{number},50,no,,F,-,1,ill" for number in range(1, rows + 1)]
    assert shapes(alike, 0) == shapes([*alike, "0,,yes,8,other,+,x,dead"], 1) == shapes(alike[:1], 2)


@pytest.mark.parametrize(("usual", "odd"), [("4.864", '"55,5"'), ("01.02.2020", "01.13.2020")])
def test_one_cell_cannot_change_how_the_others_are_read(tmp_path, usual, odd):
    lines = [f"{number},{usual},no,,F,-,1,ill" for number in range(1, 9)]
    assert np.isfinite(read(tmp_path / "north.csv", lines).values[:, 0]).all()
    with pytest.raises(InputError, match=r"--decimal|--dates"):
        read(tmp_path / "north.csv", [*lines, f"9,{odd},no,,F,-,1,ill"])


def test_a_person_s_row_is_not_always_the_first(tmp_path):
    lines = [f"{at // 2},50,no,,F,-,1,{'ill' if at % 2 else 'well'}" for at in range(2000)]
    counts = private_release(
        read(tmp_path / "north.csv", lines), STUDY, 4, seeded_noise(0)
    ).summary.row_counts
    assert counts[:2] == pytest.approx([500, 500], abs=60)


def audited_separation(noise, releases=1200):
    """Returns the Gaussian-DP μ that a canary shows, as far from the other rows as the codes let it be."""
    width, rng = 60, np.random.default_rng(0)
    columns = tuple(Column(name=str(index)) for index in range(width))
    study = Study(classes=("a", "b"), shared_columns=columns, shared_as_features=True)
    canary = (-1.0) ** np.arange(width)
    values = np.vstack([np.abs(rng.normal(size=(400, width))), 1e6 * canary])
    labels = np.append(np.arange(400) % 2, 0)
    scores = []
    for rows in (400, 401):
        site = SiteData("north", values[:rows], Layout(width=width), labels[:rows], study.classes)
        sums = []

        def overheard(exact, scale, sums=sums):
            sums.append(noise(exact, scale))
            return sums[-1]

        for _ in range(releases):
            private_release(site, study, 4, overheard)
        scores.append(np.array(sums[1::2])[:, :width] @ canary)
    return (scores[1].mean() - scores[0].mean()) / np.sqrt((scores[0].var() + scores[1].var()) / 2)


def test_a_canary_audit_passes_and_fails_when_the_noise_is_halved():
    # Five standard errors, since the real noise has no seed.
    allowed = np.sqrt(2 * rho_of(4)) + 5 * np.sqrt(2.2 / 1200)
    assert 0.5 < audited_separation(secure_noise) < allowed
    assert audited_separation(lambda values, scale: secure_noise(values, scale / 2)) > allowed


def test_the_budget_is_the_one_that_is_promised_and_cannot_be_overdrawn():
    assert [rho_of(epsilon) for epsilon in (1, 2, 4, 8)] == pytest.approx(
        [0.0244, 0.0881, 0.311, 1.052], rel=0.005
    )
    assert total_epsilon([4]) == pytest.approx(4)
    assert 4 < total_epsilon([4, 4]) < 8
    budget, column = Budget(4), (np.zeros(3, int), 2)
    budget.histograms([column], 0.6)
    with pytest.raises(RuntimeError, match="exceed"):
        budget.histograms([column], 0.6)


def test_cells_as_people_write_them_give_the_summary_of_clean_ones(tmp_path):
    rng = np.random.default_rng(0)
    clean = pd.DataFrame({"age": rng.integers(20, 90, 900), "smoker": rng.integers(2, size=900)})
    clean = clean.assign(sex=rng.choice(["female", "male"], 900), label=rng.choice(["ill", "well"], 900))
    written = clean.assign(
        age=clean.age.astype(str) + " years",
        smoker=clean.smoker.map({0: "No", 1: "YES"}),
        sex=clean.sex.str[0].str.upper(),
        label=" " + clean.label.str.title(),
    ).rename(columns=str.upper)
    summaries = set()
    for frame in (clean, written[written.columns[::-1]]):
        frame.to_csv(tmp_path / "north.csv", index=False)
        data = read_site(tmp_path / "north.csv", ReadOptions(private_in=STUDY), name="north", role="source")
        summary = private_release(data, STUDY, 4, seeded_noise(0)).summary
        summaries.add(to_bytes(summary, STUDY))
    assert len(summaries) == 1
    assert np.count_nonzero(summary.sum_noise[:4]) == 4
