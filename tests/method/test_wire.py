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

from fedcwan.client.source import Source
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
TO_SOURCE = [set(), NETWORKS | {"steps"}, {"weight", "reason"}]
SUMMARY = {"classes", "row_counts", "recall", "similarity", "measures"}
SUMMARY |= {"measure_means", "measure_counts", "measure_spreads"}
TO_SERVER = [set(), SUMMARY, {"classes", "means", "spreads"}]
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
        assert all(np.asarray(value).dtype.kind in "if" for value in fields.values())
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
    return Source(data, study, secret=1).answer(0, SummaryRequest())


def test_a_small_cell_is_dropped_before_centring():
    X, y = site(1)
    cell = np.flatnonzero(y == 0)
    X.loc[cell[4:], "age"] = np.nan
    changed = X.copy()
    changed.loc[cell[:4], "age"] += 50
    first, second = summary(X, y), summary(changed, y, X)
    assert first.measure_counts[0, 0] == 0
    np.testing.assert_array_equal(first.measure_means, second.measure_means)
    np.testing.assert_array_equal(first.measure_spreads, second.measure_spreads)
    assert not (first.measure_counts % 5).any()


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(0, 12), min_size=2, max_size=5).filter(lambda sizes: sum(sizes) >= 5))
def test_no_rare_category_can_be_read_or_found_by_subtraction(sizes):
    places = np.arange(len(sizes))
    codes = np.concatenate([places.repeat(sizes), places.repeat(8), places.repeat(9)])
    y = np.arange(3).repeat([sum(sizes), 8 * len(sizes), 9 * len(sizes)])
    reply = summary(pd.DataFrame({"colour": np.array(["amber", "blue", "cyan", "dun", "ecru"])[codes]}), y)
    released = np.array(sizes)[reply.measures[reply.measure_counts[0] > 0]]
    for rows in (*released, *(sum(sizes) - released), sum(sizes) - released.sum()):
        assert rows == 0 or rows >= 5


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_word_that_few_texts_of_a_class_use_is_withheld(form):
    y = np.arange(90) % 3
    counts = np.random.default_rng(0).poisson(1.0, (90, 60)).astype(float)
    counts[y == 0, 7] = [3, 1] + [0] * 28
    reply = summary(form(counts), y, same_columns=True)
    assert reply.measure_counts[:, 7].tolist() == [0, 30, 30]
