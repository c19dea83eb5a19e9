"""What crosses the wire, read back from the bytes of real runs."""

import numpy as np
import pandas as pd
import pytest
from flwr.common.serde import message_from_proto
from flwr.proto.message_pb2 import Message
from hypothesis import given, settings
from hypothesis import strategies as st
from method.sites import few, site
from scipy import sparse

from fedcwan.client.source import ExactSource
from fedcwan.common.matching import propose_study
from fedcwan.common.messages import SummaryRequest
from fedcwan.common.reading import site_from_arrays
from fedcwan.simulations.federated import run_federated
from fedcwan.simulations.problem import Problem

# Written out here, so that a field added to the schema has to be added on purpose.
NETWORKS = {
    f"{layer}_{part}"
    for layer in ("second", "classifier", "judge_hidden", "judge_output")
    for part in ("weight", "bias")
}
BRIDGE = {"bridge_inputs", "bridge_weight", "bridge_bias"}
TO_SOURCE = [set(), NETWORKS | BRIDGE | {"steps"}, {"weight", "reason"}]
SUMMARY = {"classes", "row_counts", "recall", "similarity", "codes", "code_means", "covariance"}
UNITS = {"units", "unit_means", "unit_noise", "unit_covariance"}
TO_SERVER = [set(), SUMMARY | {"may_be_pooled"}, UNITS | {"classes", "means", "spreads"}]
NAMES = np.array(["sparrow", "heron", "kestrel"])


def read(X, y, name="north"):
    return site_from_arrays(X, y, name=name)[0]


def overheard(X, y, target_rows=120):
    """Each message's bytes, and whether it went to the server, with its fields."""
    frame, labels = site(0, target_rows)
    target = read(frame, np.where(few(labels, 3) < 0, None, NAMES[labels]), "target")
    sources, sent = (read(X, NAMES[y]),), []
    run_federated(Problem(target, sources, propose_study(target, sources)), wiretap=sent.append)
    messages = []
    for raw in sent:
        message = message_from_proto(Message.FromString(raw))
        assert set(message.content) == {"header", "values", "arrays"}
        assert set(message.content["header"]) == {"version", "study", "round", "nonce", "payload"}
        arrays = {name: array.numpy() for name, array in message.content["arrays"].items()}
        messages.append((message.metadata.dst_node_id == 1, {**message.content["values"], **arrays}))
    return sent, messages


def test_only_the_listed_fields_cross_and_no_name_does():
    sent, messages = overheard(*site(1))
    assert len(messages) == 8
    for to_server, fields in messages:
        assert set(fields) in (TO_SERVER if to_server else TO_SOURCE)
        assert all(np.asarray(value).dtype.kind in "ifb" for value in fields.values())
    for word in (*NAMES, "pressure", "reading a", "north"):
        assert word.encode() not in b"".join(sent)


def test_no_message_grows_with_the_rows():
    small, large = overheard(*site(1, 60))[0], overheard(*site(1, 6000), target_rows=1200)[0]
    assert list(map(len, small)) == list(map(len, large))


def test_a_small_class_leaves_no_trace():
    X, y = site(1)
    kept = (y < 2) | (few(y, 4) >= 0)
    _, with_it = overheard(X[kept], y[kept])
    _, without_it = overheard(X[y < 2], y[y < 2])
    for (_, first), (_, second) in zip(with_it, without_it, strict=True):
        assert len(first.get("classes", "ab")) == 2
        for name in first:
            np.testing.assert_array_equal(first[name], second[name])


def summary(X, y, target=None, **options):
    data = read(X, y)
    study = propose_study(read(X if target is None else target, y, "target"), [data], **options)
    return ExactSource(data, study, secret=1).answer(0, SummaryRequest())


def shared_part(reply):
    return np.concatenate([reply.codes, reply.code_means.ravel(), reply.covariance.ravel()])


def assert_indistinguishable(*replies):
    for reply in replies[1:]:
        np.testing.assert_allclose(shared_part(reply), shared_part(replies[0]), atol=1e-6)


def test_a_small_cell_is_dropped_before_centring():
    X, y = site(1)
    cell = np.flatnonzero(y == 0)
    X.loc[cell[4:], "age"] = np.nan
    changed = X.copy()
    changed.loc[cell[:4], "age"] += 50
    first = summary(X, y)
    assert first.code_means[0, 0] == 0
    assert_indistinguishable(first, summary(changed, y, X))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(9, 40), st.lists(st.integers(0, 12), max_size=3), st.integers(0, 2**32 - 1))
def test_no_rare_category_can_be_read_or_found_by_subtraction(first_size, other_sizes, seed):
    """However many rows of the first class are amber, from 1 to 4, and whichever they are."""
    names, rng = np.array(["amber", "blue", "cyan", "dun", "ecru"]), np.random.default_rng(seed)
    sizes = [0, first_size, *other_sizes]
    places = np.arange(len(sizes))
    codes = np.concatenate([places.repeat(sizes), places.repeat(8), places.repeat(9)])
    y = np.arange(3).repeat([sum(sizes), 8 * len(sizes), 9 * len(sizes)])
    X = pd.DataFrame({"colour": names[codes], "weight": rng.standard_normal(len(y))})
    tables = [X.copy() for _ in range(4)]
    for carriers, table in enumerate(tables, start=1):
        table.loc[rng.choice(first_size, carriers, replace=False), "colour"] = "amber"
    assert_indistinguishable(*(summary(table, y, X) for table in tables))


@pytest.mark.parametrize("usual", [0, 1])
def test_a_rare_yes_or_no_hides_its_count_and_still_tells_the_classes_apart(usual):
    X, y = site(1)
    replies = []
    for carriers in (1, 4):
        is_rare = np.where(y == 0, few(y, carriers) >= 0, np.arange(300) % 2)
        replies.append(summary(X.assign(smoker=is_rare ^ usual)[["smoker", "age"]], y))
    assert_indistinguishable(*replies)
    assert abs(replies[0].code_means[0, 0] - replies[0].code_means[1, 0]) > 0.8


@pytest.mark.parametrize(("yes", "no", "other"), [(1, 2, 9), (1, 0, -1), (9, 2, 1), (0.5, -3, 1e6)])
@pytest.mark.parametrize(("size", "others"), [(7, 0), (7, 2), (100, 0), (100, 1), (100, 30)])
def test_a_rare_value_is_rare_whatever_the_coding(yes, no, other, size, others):
    X, y = site(1)
    X, y = X[(y > 0) | (few(y, size) >= 0)], y[(y > 0) | (few(y, size) >= 0)]
    replies, rows = [], np.flatnonzero(y == 0)
    for carriers in (1, 2):
        trait = np.where(y == 0, no, np.array([yes, no, no])[np.arange(len(y)) % 3]).astype(float)
        trait[np.flatnonzero(y == 1)[0]] = other
        trait[rows[:carriers]], trait[rows[2 : 2 + others]] = yes, other
        replies.append(summary(X.assign(trait=trait)[["trait", "age"]], y))
    assert_indistinguishable(*replies)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_word_that_few_texts_of_a_class_use_hides_their_number(form):
    y = np.arange(900) % 3
    counts = np.random.default_rng(0).poisson(1.0, (900, 60)).astype(float)
    replies = []
    for uses in ([3, 1, 0, 0], [0, 1, 1, 2]):
        counts[y == 0, 7] = uses + [0] * 296
        replies.append(summary(form(counts), y, same_columns=True))
    assert replies[0].covariance.shape == (60, 60)
    assert_indistinguishable(*replies)


def test_a_covariance_leaves_only_with_three_rows_for_each_code():
    enough, too_few = summary(*site(1, 72)), summary(*site(1, 71))
    assert len(enough.codes) == len(too_few.codes) == 24
    assert (enough.covariance.shape, too_few.covariance.shape) == ((24, 24), (0, 0))


def test_the_statistics_use_every_row():
    X, y = site(1, 60_000, shared=["age"], own=1)
    whole = summary(X, y).code_means
    for row in range(59_990, 60_000):
        changed = X.copy()
        changed.loc[row, "age"] *= -1
        assert not np.array_equal(whole, summary(changed, y).code_means)


@pytest.mark.parametrize("people", [1, 4])
def test_the_covariance_does_not_show_the_few_in_whom_two_traits_differ(people):
    X, y = site(1)
    X = X.assign(smoker=np.arange(300) % 2, ever=np.arange(300) % 2)
    X.loc[range(0, 2 * people, 2), "ever"] = 1
    changed = X.copy()
    changed.loc[0, "age"] += 2
    first = summary(X, y)
    assert first.covariance.size
    assert_indistinguishable(first, summary(changed, y))


def test_the_one_row_off_a_small_class_s_usual_value_leaves_no_trace():
    X, y = site(1)
    X, y = X[(y > 0) | (few(y, 8) >= 0)].assign(score=10.0), y[(y > 0) | (few(y, 8) >= 0)]
    X.loc[y > 0, "score"] = 5 + np.arange(200) % 6
    odd = X.index == X.index[y == 0][0]
    assert_indistinguishable(*(summary(X.assign(score=X["score"].mask(odd, value)), y) for value in (1, 4)))
