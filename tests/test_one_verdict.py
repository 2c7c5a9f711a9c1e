"""Every route from decisions to a ratio gives the same figure and verdict, and they are the stated rule's."""

import inspect
import json
import warnings
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from spark_fair.audit import audit
from spark_fair.audit.run import audit_cells
from spark_fair.audit.settings import AuditRequest
from spark_fair.batch.examples.loans import loan_applications
from spark_fair.batch.training import gate
from spark_fair.classification import FairLogisticRegression
from spark_fair.core.comparison import Comparison
from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.settings import Learner
from spark_fair.errors import InvalidInputError
from spark_fair.evaluation import FairnessEvaluator
from spark_fair.models.shared.summary import FairTrainingSummary, summarize
from spark_fair.tradeoff import tradeoff
from spark_fair.tradeoff.measures import Measures
from tests.batch.conftest import LOAN_FLAGS, run
from tests.problems import Problem

pytestmark = pytest.mark.slow

LABELS = {"selection": [None], "opportunity": [1], "odds": [1, 0]}
REQUIRED, LEAST_ROWS = 0.8, 10


@dataclass
class Draw:
    """`label` is 1 where it is favorable."""

    people: pd.DataFrame
    parity: str
    references: dict
    favorable: int

    @property
    def problem(self):
        people = self.people
        sensitive = {name: people[name].to_numpy(object) for name in "ab"}
        label = people.label.to_numpy() == self.favorable
        return Problem(people[["x"]].to_numpy(float), label * 1.0, sensitive, people.weight.to_numpy())


def draw(seed):
    """Groups that are large, small, at the limit, tied, unknown, without a label or never selected."""
    random = np.random.default_rng(seed)
    parts = []
    for index in range(random.integers(2, 5)):
        size = random.choice([3, 9, 10, 20, 60, 60, 100])
        x = np.arange(size) < size * random.choice([0, 0.4, 0.5, 0.5, 0.5, 0.5, 1])
        label = (x ^ (random.random(size) < 0.25)) & (random.random() > 0.1)
        parts.append(pd.DataFrame({"a": f"a{index}", "x": x, "label": label * 1}))
    people = pd.concat(parts, ignore_index=True)
    rare = random.choice([0.03, 0.5])
    people["b"] = random.choice(["b0", "b1", None], len(people), p=[0.95 - rare, rare, 0.05])
    people["weight"] = random.choice([0.1, 1, 2.5], len(people)) if random.random() < 0.3 else 1.0
    references = {"a": random.choice(people.a.unique())} if random.random() < 0.4 else {}
    return Draw(people, str(random.choice(list(LABELS))), references, int(random.integers(2)))


def by_the_book(people, parity, references, attributes="ab"):
    """The rule of docs/auditing.md, row by row."""

    def ratios(name, label, least):
        groups = dict(list(people[people.weight > 0].groupby(name)))
        among = {
            group: rows if label is None else rows[rows.label == label] for group, rows in groups.items()
        }
        held = {group for group in groups if (len(among[group]) or len(groups[group])) >= least}
        named = references.get(name)
        if len(groups) < 2 or any(among[group].empty for group in held):
            return [None]
        if len(held | {named} - {None}) < 2:
            return []
        rates = {
            group: sum(map(Fraction, rows.weight[rows.decision == 1])) / sum(map(Fraction, rows.weight))
            for group, rows in among.items()
            if len(rows)
        }
        divisor = max(map(rates.get, held)) if named is None else rates.get(named)
        return [round(float(rates[group] / divisor), 12) if divisor else None for group in held - {named}]

    for least in (LEAST_ROWS, 0):
        if found := [
            r for name in attributes for label in LABELS[parity] for r in ratios(name, label, least)
        ]:
            return None if None in found else min(found)
    return None


def audited(people, **arguments):
    cells = people.rename(columns={"a": "group0", "b": "group1"}).assign(count=1, squares=people.weight**2)
    defaults = {
        name: each.default for name, each in inspect.signature(audit).parameters.items() if name != "df"
    }
    given = {"sensitive": ["a", "b"], "intersectional": False, "label": "label", "min_group_size": LEAST_ROWS}
    return audit_cells(cells, AuditRequest(**defaults | given | arguments), "", None, {})


def same(figure, expected):
    return pd.isna(figure) if expected is None else figure == pytest.approx(expected, abs=1e-11)


def test_the_routes_that_need_no_spark_agree_on_many_draws():
    seen = set()
    for seed in range(64):
        case, is_searched = draw(seed), seed % 4 == 0
        goal = {"min_impact_ratio": REQUIRED} if is_searched else {"covariance_bound": np.inf}
        try:
            fit = case.problem.fit(
                Learner(reg_param=0.01),
                parity=case.parity,
                reference_groups=case.references,
                favorable_label=case.favorable,
                min_group_size=LEAST_ROWS,
                **goal,
            )
        except InvalidInputError:
            continue  # one group, one label, or nothing to constrain
        people = case.people.assign(decision=case.problem.favored_by(fit) * 1)
        expected = by_the_book(people, case.parity, case.references)
        is_met = expected is not None and expected >= REQUIRED

        summary = FairTrainingSummary(summarize(fit, Diagnostics(fit), 0, 0.5))
        sums = case.problem.data().total(Comparison.of([fit.rule], fit.moments, case.favorable).request())
        report = audited(people, parity=case.parity, reference_groups=case.references)
        figures = [
            summary.impactRatio,
            Measures("train", sums, fit, 0).overall.impact_ratio[0],
            report.impact_ratio,
        ]
        assert all(same(figure, expected) for figure in figures), (seed, figures, expected)
        assert (report.verdict == "none") == is_met, seed
        named = summary.groups.dropna(subset="group")
        assert list(named.finding) == list(report.groups.finding), seed
        assert list(named.exempt) == list(report.groups.exempt), seed
        if is_searched and not summary.degenerate:
            assert summary.goalMet == is_met, seed
        if len(fit.ratio.low) and expected is not None:
            assert (
                fit.ratio.holds(fit.decisions.counts.rates(fit.goal.compared_labels)) == is_met
                or not is_searched
            )

            # An audit calls the favorable label 1.
            held = [
                (a, g, None if label is None else int(label == case.favorable))
                for a, g, label in summary.heldGroups
            ]
            gated = audited(
                people, parity=case.parity, reference_groups=case.references, held_in_training=held
            )
            estimates = gate.RatioEvidence(gated.compared(), {}).estimates()
            names = set(case.references.items())
            judged = [e for e in estimates if e["judged"] and (e["attribute"], e["group"]) not in names]
            assert min(each["ratio"] for each in judged) == pytest.approx(expected), seed
        else:
            assert gate.verdict_of(gate.RatioEvidence(report.compared(), {}).checks()) == "fail", seed
        seen.add(report.verdict)
        seen |= {"exempt attribute"} if report.attributes.exempt.any() else set()
        seen |= {"tie" if expected == 1 else "above 1"} if (expected or 0) >= 1 else set()
    assert seen >= {"none", "adverse", "inconclusive", "undefined", "exempt attribute", "tie", "above 1"}


@pytest.mark.parametrize(
    ("seed", "params"),
    [
        (18, {"parity": "selection", "referenceGroups": {"a": "a0"}}),
        (15, {"parity": "opportunity", "intersectional": True}),
        (3, {"parity": "odds"}),
    ],
)
def test_the_routes_through_spark_agree(spark, seed, params):
    case = draw(seed)
    case.people.loc[::7, "weight"] = 0.0
    rows = case.problem.frame(spark, partitions=1)
    params = params | {"sensitiveCols": ["a", "b"], "minGroupSize": LEAST_ROWS, "weightCol": "weight"}
    params["favorableLabel"] = case.favorable
    with warnings.catch_warnings(action="ignore"):
        path = tradeoff(FairLogisticRegression(regParam=0.01, **params), rows, factors=[1])
        (model,) = path.models
        evaluated = FairnessEvaluator(**params).evaluate(model.transform(rows))
    people = case.people.assign(decision=[model.predict([x]) == case.favorable for x in case.people.x])
    people["a & b"] = people.a + " & " + people.b
    attributes = ["a & b"] if params.get("intersectional") else "ab"
    expected = by_the_book(people, params["parity"], params.get("referenceGroups", {}), attributes)
    report = model.evaluate(rows)
    figures = [model.summary.impactRatio, path.table.train_impact_ratio[0], report.impact_ratio, evaluated]
    assert figures == pytest.approx([expected] * 4, abs=1e-11)
    assert expected != by_the_book(people, "selection", {}), "the draw must tell the settings apart"
    assert (report.verdict == "none") == (expected >= REQUIRED)


def test_a_version_trained_beside_an_exempt_attribute_passes_with_the_audits_ratio(spark, tmp_path):
    loans = loan_applications(1_500, seed=3)
    loans.assign(veteran=np.where(loans.index % 90, "no", "yes")).to_parquet(tmp_path / "loans.parquet")
    done = run(
        *("train", "--input", tmp_path / "loans.parquet", *LOAN_FLAGS, "--sensitive", "veteran"),
        *(
            "--store",
            tmp_path / "store",
            "--selection-rate",
            0.6,
            "--gate-ratio",
            0.6,
            "--min-impact-ratio",
            0.9,
        ),
    )
    assert (done.status, done.json["verdict"]) == (0, "pass"), done.err
    report = json.loads(Path(done.json["report"]).with_suffix(".json").read_text())
    rates = [group["rate"] for group in report["groups"] if group["attribute"] == "sex"]
    assert done.json["metrics"]["impactRatio"] == pytest.approx(min(rates) / max(rates))
    assert "veteran 'yes'" in done.err
