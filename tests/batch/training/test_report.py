"""A version's report, from made-up manifests without Spark, and once from a real run."""

import inspect
import json
import re
from dataclasses import asdict

import pandas as pd
import pytest

from spark_fair.additive.definition import Card, Champion, Characteristic
from spark_fair.audit import audit
from spark_fair.audit.run import audit_cells
from spark_fair.audit.settings import AuditRequest
from spark_fair.batch.training.gate import RatioEvidence
from spark_fair.batch.training.report import version_report
from spark_fair.core.binning.bins import Intervals, Levels
from spark_fair.report.formats import json_safe
from tests.browser import check_page, open_page
from tests.shared_data import ROOT

SCRIPT = "<script>alert(1)</script>"
RELEASED = ROOT / "tests/fixtures/1.0.0/several-versions/store/versions/20261226T085416Z-21d622"

CARD = Card(
    (
        Characteristic(
            Levels(SCRIPT, ("own", SCRIPT)),
            (2.0, -2.0, 0.0, 0.0),
            (3.0, -3.0, 0.0, 0.0),
            (50, 50, 0, 0),
            (0.8, 0.6, None, None),
            reason=SCRIPT,
        ),
        Characteristic(
            Intervals("income", (30.0, 60.0)),
            (-10.0, 0.0, 10.0, -4.25),
            (-20.0, 0.0, 20.0, -8.0),
            (25, 49, 25, 1),
            (0.5, 0.7, 0.9, 0.0),
            direction=1,
        ),
    ),
    base_points=540.0,
    cutoff_points=531.75,
    unconstrained_base_points=541.0,
    champion=Champion("trees", "probability", 25.0, 28.0, 1.0, 4.0),
)


def held_out(**options):
    """Every score is 0.8. Of group a 80% have the favorable label, and of the other 68%."""
    cells = pd.DataFrame(
        [
            *[("a", 1, 1, 600), ("a", 0, 1, 200), ("a", 1, 0, 100), ("a", 0, 0, 100)],
            *[(SCRIPT, 1, 1, 340), (SCRIPT, 0, 1, 340), (SCRIPT, 1, 0, 290), (SCRIPT, 0, 0, 30)],
            *[(None, 1, 1, 54), (None, 0, 1, 46)],
        ],
        columns=["group0", "decision", "label", "count"],
    ).assign(beats_median=False, score_sum=0.0, score_squares=0.0)
    settings = {name: p.default for name, p in inspect.signature(audit).parameters.items() if name != "df"}
    settings |= {name: {} for name in ("reference_groups", "group_probabilities", "bands", "expected_groups")}
    settings |= {"sensitive": ["race"], "label": "outcome", "score": "score", "favorable_score": "high"}
    return audit_cells(cells, AuditRequest(**settings | options), rule="", median=0.8, aucs={})


def record(columns, *rows):
    return {"columns": columns.split(), "rows": [list(row) for row in rows]}


def rival(rate_key):
    groups = [("a", 1000, 0.8, 0.7, 0.2, 0.05, 0.15), (None, 100, 0.5, 0.54, 0.1, 0.07, 0.03)]
    keys = ["group", "count", rate_key, "rate", "changed", "gained", "lost"]
    return {
        "impact_ratio": 0.6,
        "auc": 0.77,
        "accuracy": 0.7,
        "selection_rate": 0.65,
        "changed": 0.21,
        "groups": [{"attribute": "race", **dict(zip(keys, group, strict=True))} for group in groups],
    }


@pytest.fixture
def manifest():
    manifest = json.loads((RELEASED / "manifest.json").read_text())
    manifest["settings"]["classifier"] = "logistic"
    manifest["metrics"] |= {"impactRatio": 0.9, "areaUnderROC": 0.75}
    manifest["training"] |= {
        "impactRatio": 0.91,
        "expectedImpactRatio": 0.8996,
        "areaUnderROC": 0.761,
        "unconstrainedAreaUnderROC": 0.782,
        "groups": record(
            "attribute group count rate impact_ratio unconstrained_rate expected_rate gained lost",
            ("race", "a", 4000, 0.7, 1.0, 0.75, 0.7, 20, 220),
            ("race", SCRIPT, 4000, 0.637, 0.91, 0.57, 0.63, 300, 32),
            ("race", None, 1000, 0.559, None, 0.588, 0.56, 11, 40),
        ),
        "coefficientTable": record(
            "feature coefficient unconstrained reversed deviation",
            (SCRIPT, -2.0, -2.5, False, 0.5),
            ("income", -0.00004, 0.00034, True, 1000.0),
        ),
    }
    evidence = RatioEvidence(held_out().compared(), {})
    manifest["gate"] |= {"estimates": json_safe(list(evidence.estimates()))}
    manifest["gate"]["checks"][1] = asdict(evidence.checks()[0])
    points = [{"share": 0.4, "impact_ratio": 0.6}, {"share": 0.74, "impact_ratio": 0.92}]
    return manifest | {
        "shares": {"of_labels": 0.75, "points": points},
        "dates": {"first": "2026-01-01", "last": "2026-03-31"},
        "goal_ratio": 0.9,
        "warnings": [SCRIPT],
        "in_service": {"version": "old", "reason": None, **rival("rate_in_service")},
    }


def sections(manifest):
    return {section.title: section for section in version_report(held_out(), manifest, None).sections}


def table_rows(section):
    return [row for part in section.parts for row in getattr(part, "rows", ()) if isinstance(row, list)]


def test_the_page_opens_with_the_gate_the_period_the_cut_off_and_the_model_in_service(manifest):
    text = check_page(version_report(held_out(), manifest, manifest).to_html())
    order = [
        "This logistic regression passes the gate.",
        "Period\n2026-01-01 to 2026-03-31",
        "Cut-off\nscore above 0.437785",
        "Ratio of the model in service\n0.600",
        "Decisions that change\n21.0%",
        "Impact ratio by race",
        "In brief",
        "The ratio at every share",
    ]
    assert sorted(order, key=text.index) == order
    assert f"Where race is '{SCRIPT}', its mean is 80.0%, against 68.0% observed." in text
    assert not {"nan", "None", "nan%"} & set(text.replace("None:", "").split())


def test_a_failed_gate_leads_with_its_cause_and_charts_the_ratios_that_it_judged(manifest):
    manifest["gate"]["verdict"] = "fail"
    manifest["gate"]["checks"][1] |= {"verdict": "fail", "detail": "It is low."}
    manifest["gate"]["estimates"][0] |= {"ratio": 0.7, "low": 0.65, "reference": False}
    top = version_report(held_out(), manifest, None).top
    assert (top.verdict, top.tone) == (
        "This logistic regression fails the gate on ratio by race: It is low.",
        "adverse",
    )
    assert [(row.value, row.tone) for row in top.parts[0].rows] == [(1, "reference"), (0.7, "adverse")]


def test_the_page_has_the_gates_verdict_and_no_other(manifest):
    found = held_out(min_impact_ratio=1)
    assert "Evidence of adverse impact" in found.to_html()
    text = check_page(version_report(found, manifest, None).to_html())
    assert "passes the gate" in text and not re.search("adverse|inconclusive", text, re.IGNORECASE)


def test_the_opening_says_when_a_pass_rests_on_selecting_more_than_the_labels_do(manifest):
    assert version_report(held_out(), manifest, None).top.verdict.endswith("passes the gate.")
    manifest["shares"]["of_labels"] = 0.41
    verdict = version_report(held_out(), manifest, None).top.verdict
    assert verdict.endswith("65.9%, where 41.0% of the labels are favorable: at 40.0% its ratio is 0.600.")


def test_the_page_names_the_models_purpose_and_owner(manifest):
    manifest["settings"] |= {"model_owner": SCRIPT, "model_purpose": "Car loans"}
    report = version_report(held_out(), manifest, None)
    assert (
        report.top.parts[:2] == ["Purpose: Car loans", f"Owner: {SCRIPT}"] and SCRIPT not in report.to_html()
    )


def test_an_expected_ratio_just_under_the_goal_is_said(manifest):
    section = sections(manifest)["The ratio on new people"]
    assert "Expect 0.899 on new people, which is under the goal of 0.9." in section.summary
    assert section.tone == "inconclusive"
    assert [row.value for row in section.parts[0].rows[1:]] == [0.91, 0.8996, 0.9]


def test_a_held_out_interval_under_the_goal_is_said_though_more_was_expected(manifest):
    manifest["training"]["expectedImpactRatio"] = 0.995
    tones = [
        sections(manifest | {"goal_ratio": goal})["The ratio on new people"].tone for goal in (0.9, 0.99)
    ]
    assert tones == ["none", "inconclusive"]


def test_people_of_unknown_group_are_shown_with_and_without_the_goal(manifest):
    section = sections(manifest)["Training rows"]
    assert "AUC from 0.782 to 0.761" in section.summary
    assert "People of unknown race go from 58.8% selected to 55.9%." in section.summary
    assert ["(unknown)", "1,000", "11", "40", "58.8%", "55.9%", "56.0%", "54.0%"] in table_rows(section)


def test_a_reversed_sign_is_named_and_listed_first(manifest):
    section = sections(manifest)["Coefficients"]
    assert (section.summary, section.tone) == (
        "The goal reverses the sign of 1 of 2 coefficients: income.",
        "adverse",
    )
    assert table_rows(section)[0] == ["income", "−0.00004000", "0.0003400", "−0.040", "+0.340", "reversed"]


def test_what_could_not_be_measured_is_said_and_not_drawn(manifest):
    manifest["settings"]["classifier"] = "svm"
    manifest["in_service"] = {"version": "old", "reason": "It needs 'age'.", "changed": None}
    manifest["training"] |= {"expectedImpactRatio": None, "expectedImpactRatioReason": "Too wide."}
    found = sections(manifest)
    assert found["The model in service"].notes == ["It needs 'age'."]
    assert "Too wide." in found["The ratio on new people"].notes
    assert "margin, not a chance" in found["Calibration by group"].summary
    assert not found["Calibration by group"].parts and not found["The model in service"].parts


def test_a_scorecard_shows_its_points_its_steps_and_the_champion_that_it_repairs(manifest):
    manifest |= {"card": json.loads(json.dumps(CARD.to_json())), "champion": rival("champion_rate")}
    found = sections(manifest)
    assert ["30 to under 60", "49", "70.0%", "0.00", "0.00"] in table_rows(found["Points table"])
    assert ["(missing)", "1", "0.0%", "−4.25", "−8.00"] in table_rows(found["Points table"])
    assert table_rows(found["The scorecard"])[0][:2] == ["income", "up"]
    assert found["The scorecard"].table.spread[0] == 2
    assert ["Champion alone", "0.600", "0.770", "70.0%", "65.0%"] in table_rows(found["The repair"])
    assert ["a", "1,000", "5.0%", "15.0%", "20.0%", "80.0%", "70.0%"] in table_rows(found["The repair"])
    with open_page(version_report(held_out(), manifest, None).to_html()) as (page, problems):
        assert "Cut-off\n531.75 points or more" in page.inner_text(".top")
        figure = page.locator(".plot", has_text="income")
        zero, ten = (float(figure.get_by_text(t, exact=True).get_attribute("y")[:-1]) for t in ("0", "10"))
        heights = [float(step.get_attribute("y1")[:-1]) for step in figure.locator(".step").all()]
    assert [10 * (y - zero) / (ten - zero) for y in heights] == pytest.approx([-20, 0, 20, -10, 0, 10])
    assert not problems


def keys(value, path=""):
    """Every key's path. A section is known by its title."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, path)}
    if not isinstance(value, dict):
        return set()
    path += value.get("title", "") if path == "/sections" else ""
    return {key for name, item in value.items() for key in {f"{path}/{name}", *keys(item, f"{path}/{name}")}}


def test_a_real_runs_report_has_every_key_of_the_first_releases_and_shows_the_model(trained):
    root, done = trained
    report = json.loads((root / "versions" / done.json["version"] / "report.json").read_text())
    released = json.loads((RELEASED.with_name("20261226T085359Z-f6015c") / "report.json").read_text())
    assert keys(released) - keys(report) == set()
    found = {section["title"]: section for section in report["sections"]}
    assert [row["group"] for row in found["Calibration by group"]["table"]] == ["female", "male"]
    assert "income" in [row["feature"] for row in found["Coefficients"]["table"]]
    assert all(row["impact_ratio"] for row in found["The ratio on new people"]["table"])
    assert "–" not in found["Training rows"]["summary"]
