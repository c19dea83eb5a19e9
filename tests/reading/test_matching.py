"""Classes, columns and categories across sites."""

import numpy as np
import pytest
from reading.support import site
from scipy import sparse

from fedcwan.common.errors import InputError
from fedcwan.common.matching import (
    check_site,
    class_indices,
    describe_match,
    plan_study,
    propose_study,
    shared_measures,
)
from fedcwan.common.reading import site_from_arrays

ROWS = 30
A, B, C = np.random.default_rng(0).normal(size=(3, ROWS))


def cycle(*values):
    return np.resize(np.array(values, object), ROWS)


def shared_names(study):
    return [column.name for column in study.shared_columns]


def test_columns_are_shared_by_name_and_type():
    target = site("target", cycle("a", "b"), heart_rate=A, own=B, sex=cycle("f", "m"))
    source = site("north", cycle("a", "b"), **{"Heart Rate": C, "other": B, "sex": cycle(1, 2)})
    study = propose_study(target, [source])
    assert shared_names(study) == ["heart_rate"]
    indices, values = shared_measures(source, study)
    assert (indices.tolist(), values[:, 0].tolist()) == ([0], C.tolist())


@pytest.mark.parametrize(
    ("ours", "theirs", "measures"),
    [
        (("female", "male"), ("M", "F", None), [[0, 1], [1, 0], [np.nan, np.nan]]),
        (("non-anginal", "typical (chest)"), ("Typical chest", "NON_ANGINAL", "x"), [[0, 1], [1, 0], [0, 0]]),
        (("yes", "no"), (0, 1), [[0], [1]]),
        ((True, False), ("N", "Y", "refused"), [[0], [1], [np.nan]]),
        (("maybe", "no", "yes"), (True, False), [[0, 0, 1], [0, 1, 0]]),
        (("A+", "A-", "B+"), ("A-", "B-"), [[0, 1, 0], [0, 0, 0]]),
    ],
)
def test_other_spellings_of_categories_match(ours, theirs, measures):
    source = site("north", cycle("a", "b"), x=cycle(*theirs))
    study = propose_study(site("target", cycle("a", "b"), x=cycle(*ours)), [source])
    np.testing.assert_array_equal(shared_measures(source, study)[1][: len(measures)], measures)


def test_letters_that_fit_only_by_chance_do_not_match():
    target = site("target", cycle("a", "b"), x=cycle("absent", "present"))
    assert not propose_study(target, [site("north", cycle("a", "b"), x=cycle("A", "B", "C"))]).shared_columns


def test_copies_and_constants_do_not_upset_sharing():
    target = site("target", cycle("a", "b"), mass=A, weight=A, height=B, ward=C)
    north = site("north", cycle("a", "b"), weight=B, body_height=C, height=C, ward=np.ones(ROWS))
    south = site("south", cycle("a", "b"), ward=A)
    study = propose_study(target, [north, south])
    assert shared_names(study) == ["height", "weight", "ward"]
    np.testing.assert_array_equal(shared_measures(target, study)[1], np.c_[B, A, C])
    indices, values = shared_measures(north, study)
    assert indices.tolist() == [0, 1]
    np.testing.assert_array_equal(values, np.c_[C, B])


def test_matrices_share_columns_only_on_request_and_without_a_copy():
    target, north, narrow = (
        site_from_arrays(sparse.random_array((ROWS, width), density=0.5, rng=0), cycle(0, 1), name=name)[0]
        for name, width in (("target", 60), ("north", 60), ("narrow", 5))
    )
    assert not propose_study(target, [north]).shared_columns
    study = propose_study(target, [north], same_columns=True)
    assert study.shared_as_features
    assert shared_measures(north, study)[1] is north.values
    with pytest.raises(InputError, match=r"narrow: .* 5 and the target has 60"):
        propose_study(target, [north, narrow], same_columns=True)


def test_a_class_of_sources_alone_needs_shared_columns_and_enough_rows():
    target = site("target", cycle("Well", "ill", None), x=A)
    north = site("north", ["rare", *cycle("ILL", "well", "other")[1:]], x=B)
    south = site("south", cycle("ill", "unreachable"), y=B)
    west = site("west", cycle("ill", "another", "Other"), x=C)
    study = propose_study(target, [north, south, west])
    assert study == propose_study(target, [west, south, north])
    assert study.classes == ("Well", "ill", "other", "another")
    assert class_indices(north, study)[:4].tolist() == [-1, 0, 2, 1]
    assert "not in the study: 'rare'" in describe_match(north, study)[0]


@pytest.mark.parametrize(("ours", "theirs"), [(("no", "yes"), (0, 1)), (("benign", "malignant"), "BM")])
def test_other_spellings_of_classes_match(ours, theirs):
    source = site("north", cycle(*theirs), y=B)
    study = propose_study(site("target", cycle(*ours), x=A), [source])
    assert class_indices(source, study)[:2].tolist() == [0, 1]


@pytest.mark.parametrize("typo", ["Diseased", "desease", "disaese"])
def test_a_near_miss_gets_a_suggestion(typo):
    target, source = (
        site("target", cycle("disease", "healthy"), x=A),
        site("north", cycle(typo, "healthy"), x=B),
    )
    with pytest.raises(InputError, match=f"Did you mean 'disease'.*--rename-class \"north={typo}=disease\""):
        propose_study(target, [source])
    with pytest.raises(InputError, match=f'--rename-class "{typo}=disease"'):
        check_site(source, plan_study(target, "none"))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("class1", "class2"),
        ("type I", "type II"),
        ("hepatitis B", "hepatitis C"),
        ("classA", "classB"),
        ("normal", "abnormal"),
        ("hypertension", "hypotension"),
        ("horse", "house"),
        ("HER2+", "HER2-"),
    ],
)
def test_neighbours_are_no_near_miss(ours, theirs):
    target, source = site("target", cycle(ours, "z"), x=A), site("north", cycle(theirs, "z"), x=B)
    assert propose_study(target, [source]).classes == (ours, "z", theirs)


def test_a_class_beside_its_look_alike_is_no_near_miss():
    target, north = site("target", cycle("desert", "z"), x=A), site("north", cycle("dessert", "z"), x=B)
    south = site("south", cycle("desert", "dessert"), x=C)
    assert propose_study(target, [north, south]).classes == ("desert", "z", "dessert")
    assert len(propose_study(target, [north], classes=["desert", "dessert", "z"]).classes) == 3


def test_a_plan_lists_no_rare_category():
    target = site(
        "target", cycle("a", "b"), age=A, job=["bishop", *cycle("cook", "nurse")[1:]], flat=np.ones(ROWS)
    )
    assert plan_study(target, "JOB").shared_columns[0].categories == ("cook", "nurse")
    assert shared_names(plan_study(target, "all")) == ["age", "job"]
    assert shared_names(plan_study(target, "none")) == []
    with pytest.raises(InputError, match="Did you mean 'age'"):
        plan_study(target, "agee")
    with pytest.raises(InputError, match="the same in every row"):
        plan_study(target, "flat")


def test_the_description_tells_what_is_left_out():
    target = site(
        "target", cycle("a", "b"), cholesterol=A, sex=cycle("female", "male"), ward=cycle("x", "y", "z")
    )
    source = site("north", cycle("a", "c"), cholestrol=A, sex=cycle("F", "M"), ward=B)
    text = "\n".join(describe_match(source, plan_study(target, "all")))
    for part in (
        "none for 'b'",
        "'F' is read as 'female'",
        '"cholestrol=cholesterol"',
        "fit the study's: 'ward'",
    ):
        assert part in text
