"""What report.html says."""

import re
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report.audits import made_up, numbered

from fedcwan.common import messages
from fedcwan.server.audit import status_of
from fedcwan.server.report import charts, render_report, tables, wording


def text_of(audit):
    body = render_report(audit).partition("<body>")[2]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())


def test_the_verdict_comes_first_and_the_rest_in_order():
    text = text_of(made_up())
    phrases = [
        "Yes, they helped. By 6 points.",
        "No row is labelled well.",
        "+2.0 to +10.0",
        "83% of the predictions are right; at least 74%",
        "Difference +6.3 0.0 n/a",
        "Approximate contribution",
        "down-weighted 0.40 trust 0.36 × conditional 0.55",
        "the site's own word",
        "Dropped: pulse Unverified: sex Verified: age",
        "Round by round",
        "Class by class",
        "Map of the class means",
        "What each site sent",
        "seed 7",
    ]
    places = [text.index(phrase) for phrase in phrases]
    assert places == sorted(places)


def test_every_field_of_the_schema_is_listed():
    text = text_of(made_up())
    for kind in (messages.Header, *messages.Payload.__subclasses__()):
        for field in kind.model_fields.values():
            assert field.description in text


def test_each_site_s_bound_is_shown():
    text = text_of(made_up())
    assert "north reports about 300 rows, at ε = 2.5" in text
    assert "south 1 summary none: exact statistics" in text


def test_without_partners_no_section_is_left_empty():
    audit = made_up(())
    assert re.findall("<h2>(.*?)</h2>", render_report(audit)) == [
        "Which partners counted",
        "To repeat this run",
    ]
    assert "With partners" not in text_of(audit)


def test_a_study_whose_partners_all_stayed_away_says_so():
    audit = made_up(numbered("site", 4))
    text = text_of(audit.model_copy(update={"sources": audit.sources[3:], "accuracy": None}))
    assert "1 partner: 1 absent" in text
    assert "It never called." in text
    assert "no estimate of accuracy" in text
    assert "Round by round" not in text


def test_of_many_classes_the_hardest_is_shown_and_the_cut_is_stated():
    audit = made_up(["north"], numbered("class", 200))
    north = audit.sources[0].model_copy(update={"class_recall": (0.9,) * 199 + (0.1,)})
    audit = audit.model_copy(update={"sources": (north,)})
    assert tables.shown_classes(audit, 1) == {199: "class-199"}
    assert "32 of the 200 classes" in text_of(audit)


def test_class_means_that_all_coincide_still_draw():
    audit = made_up(["north"], rounds=1)
    update = {"class_map": ((0.0, 0.0),) * 2}
    parts = {
        "target": audit.target.model_copy(update=update),
        "sources": (audit.sources[0].model_copy(update=update),),
    }
    first, second = charts.class_map(audit.model_copy(update=parts), range(2)).points
    assert first[1] == second[1] == (240, 28)


@pytest.mark.parametrize("weight", [0, 0.094, 0.0999, 0.1, 0.596, 0.6, 1])
def test_a_shown_weight_never_contradicts_its_status(weight):
    shown = float(wording.weight(weight))
    assert status_of(shown) == status_of(weight)
    assert shown == pytest.approx(weight, abs=0.01)


NAMES = st.text(st.sampled_from("<>&\"'/{}%\n\x1b\u202e") | st.characters(codec="utf-8"), min_size=1)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(NAMES)
def test_no_name_adds_a_tag_an_attribute_or_a_control_character(name):
    def markup(html):
        return set(re.findall(r"<(\w+)", html)), set(re.findall(r'([\w-]+)="[^"]*"', html))

    html = render_report(made_up([name], [name, "other"], [name]))
    assert markup(html) == markup(render_report(made_up(["plain"], ["plain", "other"], ["plain"])))
    assert html.replace("\n", "").isprintable()
    assert wording.one_line(name) in unescape(html)
