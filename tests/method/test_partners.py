"""What partners teach, and what the audit makes of bad ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from method.sites import SHARED, accuracy, few, findings, fit, site, source

from fedcwan.common.matching import propose_study
from fedcwan.common.messages import ClassMeans, ErrorCode, Failure, Summary
from fedcwan.common.reading import site_from_arrays
from fedcwan.simulations.federated import run_federated
from fedcwan.simulations.problem import Problem

X, Y = site(0, classes=5)
GOOD = {"north": site(1, classes=5), "south": site(2, classes=5)}
THIRD, LABELS = site(3, classes=5)


def with_third(values=THIRD, labels=LABELS):
    return fit(X, few(Y, 3), GOOD | {"third": (values, labels)})


def test_shared_columns_help_whatever_their_units_and_prevalence():
    values, labels = site(1, 900, classes=5, shared=SHARED[:6])
    common = (labels == 0) | (np.arange(900) < 250)
    partners = {
        "north": (values[common] * 40 + 7, labels[common]),
        "south": site(2, classes=5, shared=SHARED[3:]),
    }
    assert accuracy(fit(X, few(Y, 1), partners), Y) > accuracy(fit(X, few(Y, 1)), Y) + 0.1


def test_no_labels_or_none_for_a_class():
    assert accuracy(fit(X, None, GOOD), Y) > 0.7
    model = fit(X, np.where(Y == 4, -1, few(Y, 3)), GOOD)
    assert (model.transduction_[Y == 4] == 4).mean() > 0.6
    assert "no label here" in str(model.audit_["warnings"])


def test_a_class_that_only_a_partner_has_takes_no_rows():
    leftovers = with_third(labels=np.where(np.arange(300) % 8, LABELS, 9))
    assert 9 not in leftovers.transduction_
    assert "not predicted" in str(leftovers.audit_["warnings"])
    values, labels = site(0, classes=5, strength=1.5)
    partners = {"north": site(1, classes=5, strength=1.5)}
    assert 4 not in fit(values[labels < 4], few(labels[labels < 4], 3), partners).transduction_


def test_columns_are_verified_only_where_their_correlations_can_show_it():
    model = fit(X, None, {"north": site(1, classes=5, shared=SHARED[:2])})
    assert set(findings(model, "north").values()) == {"unverified"}
    assert "unverified" in str(model.audit_["warnings"])
    assert "verified" in findings(with_third(), "north").values()


def test_no_labels_and_no_usable_partner_is_refused():
    with pytest.raises(ValueError, match="Label a few rows"):
        fit(X, None, {"third": (THIRD, np.random.default_rng(0).permutation(LABELS))})


def test_shuffled_labels_are_excluded_and_cost_nothing():
    model = with_third(labels=np.random.default_rng(0).permutation(LABELS))
    assert (source(model, "third")["status"], source(model, "third")["flags"]) == ("excluded", ["no_signal"])
    np.testing.assert_array_equal(model.label_distributions_, fit(X, few(Y, 3), GOOD).label_distributions_)


def test_a_source_that_shares_no_column_is_believed_and_shown_to_count_for_little():
    answers = np.column_stack([LABELS % 2, LABELS // 2 % 2, LABELS // 4]) ^ (THIRD.to_numpy()[:, -3:] > 1.5)
    entry = source(with_third(answers), "third")
    assert (entry["status"], entry["flags"]) == ("down-weighted", ["less_informative"])
    assert "no fault" in entry["reason"]
    assert source(fit(X, few(Y, 3), {"third": (answers, LABELS)}), "third")["trust"] > 0.5


def test_noisy_labels_lower_the_weight():
    noisy = np.where(np.arange(300) % 2, LABELS, np.random.default_rng(0).integers(5, size=300))
    assert (
        0.1
        < source(with_third(labels=noisy), "third")["weight"]
        < 0.6
        < source(with_third(), "third")["weight"]
    )


def test_two_swapped_classes_are_named():
    model = with_third(labels=np.array([0, 3, 2, 1, 4])[LABELS])
    assert "'1'" in source(model, "third")["reason"]
    assert "'3' look swapped" in source(model, "third")["reason"]
    assert source(model, "north")["flags"] == []


def test_a_scrambled_class_map_is_excluded():
    entry = source(with_third(labels=(LABELS + 1) % 5), "third")
    assert (entry["status"], entry["flags"][0]) == ("excluded", "classes_scrambled")


def test_a_flipped_column_is_dropped_at_the_site_that_flips_it():
    model = with_third(THIRD.assign(pulse=-THIRD["pulse"]))
    assert [name for name, finding in findings(model, "third").items() if finding == "dropped"] == ["pulse"]
    assert "pulse" in source(model, "third")["reason"]
    assert "dropped" not in findings(model, "north").values()


def test_names_that_hide_other_meanings_are_dropped():
    def numbered(frame, shift):
        return frame.set_axis([f"f{(at + shift) % 12}" for at in range(12)], axis=1)

    partners = {name: (numbered(values, 5), labels) for name, (values, labels) in GOOD.items()}
    model = fit(numbered(X, 0), few(Y, 3), partners)
    assert set(findings(model, "north").values()) == {"dropped"}
    assert accuracy(model, Y) > accuracy(fit(X, few(Y, 3)), Y) - 0.02


def test_partners_that_the_labels_contradict_are_not_followed():
    values, labels = site(0, classes=2)
    partners = {
        name: (frame, 1 - own)
        for name, (frame, own) in zip("ab", (site(1, classes=2), site(2, classes=2)), strict=True)
    }
    model = fit(values, few(labels, 15), partners)
    assert "contradict every partner" in model.audit_["warnings"][0]
    assert [entry["weight"] for entry in model.audit_["sources"]] == [0, 0]
    np.testing.assert_array_equal(model.transduction_, fit(values, few(labels, 15)).transduction_)


def test_class_geometry_exposes_a_scrambled_map_without_shared_columns():
    rng = np.random.default_rng(0)
    places, y = rng.standard_normal((30, 6)), np.arange(600) % 30

    def view(width):
        return places[y] @ rng.standard_normal((6, width)) + rng.standard_normal((600, width))

    model = fit(
        view(20), few(y, 3), {"sound": (view(25), y), "scrambled": (view(25), rng.permutation(30)[y])}
    )
    assert source(model, "sound")["status"] == "used"
    assert source(model, "scrambled")["flags"] == ["classes_scrambled"]


def test_the_verdict_follows_the_evidence():
    values, labels = site(0, 900, classes=30, strength=1.2)
    partners = {"north": site(1, 1500, classes=30, strength=1.2)}
    assert fit(values, few(labels, 3), partners).audit_["benefit"]["verdict"] == "helped"
    thin = fit(X, few(Y, 1), GOOD).audit_["benefit"]
    assert thin["verdict"] == "cannot tell"
    assert thin["more_labels_needed"] > 0
    assert fit(X, few(Y, 3)).audit_["benefit"]["verdict"] == "no difference"


def tampered(change, labels=LABELS):
    target = site_from_arrays(X, few(Y, 3), name="target")[0]
    sources = [
        site_from_arrays(*pair, name=name)[0] for name, pair in (GOOD | {"third": (THIRD, labels)}).items()
    ]
    study = propose_study(target, sources).model_copy(update={"returns_result": True})
    outcome = run_federated(
        Problem(target, tuple(sources), study),
        tampering=lambda name, reply: change(reply) if name == "third" else reply,
    )
    return (outcome.probabilities.argmax(axis=1) == Y).mean(), outcome.audit.sources


def test_a_liar_neither_takes_over_nor_gets_others_excluded():
    def boast(reply):
        if not isinstance(reply, Summary):
            return reply
        return reply.model_copy(
            update={"row_counts": reply.row_counts * 10**6, "recall": np.ones(5, np.float32)}
        )

    reached, sources = tampered(boast, np.random.default_rng(0).permutation(LABELS))
    assert reached > accuracy(fit(X, few(Y, 3), GOOD), Y) - 0.01
    assert all(entry.weight > 0.1 for entry in sources[:2])


@pytest.mark.parametrize(
    "change",
    [
        lambda reply: Failure(error=ErrorCode.INTERNAL),
        lambda reply: reply.model_copy(
            update={key: getattr(reply, key)[1:] for key in ("classes", "means", "spreads", "unit_means")}
        ),
    ],
)
def test_a_source_that_fails_in_training_keeps_its_summary(change):
    reached, sources = tampered(lambda reply: change(reply) if isinstance(reply, ClassMeans) else reply)
    whole, stayed = tampered(lambda reply: reply)
    assert (sources[2].status, sources[2].weight) == ("used", pytest.approx(stayed[2].weight, abs=0.05))
    assert sources[2].dropped_out in sources[2].reason
    assert reached == pytest.approx(whole, abs=0.01)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_no_reply_within_the_schema_breaks_a_run(data):
    def extreme(reply):
        changes = {}
        for name, spec in reply.specs().items():
            if name not in ("classes", "codes") and data.draw(st.booleans()):
                ends = data.draw(
                    st.sampled_from([[spec.low], [spec.high], [spec.low, spec.high], [max(spec.low, 0)]])
                )
                changes[name] = (
                    np.random.default_rng(0).choice(ends, getattr(reply, name).shape).astype(spec.dtype)
                )
        return reply.model_copy(update=changes)

    reached, sources = tampered(extreme)
    assert reached > 0.65
    assert all(entry.weight > 0.1 for entry in sources[:2])
