"""`tradeoff` for prices: the deviance explained at each ratio."""

import json
import math
from typing import Any

import pandas as pd

from spark_fair.batch.dataset.splits import Dataset
from spark_fair.batch.prices.examination import lowest_ratio, priced
from spark_fair.batch.settings.jobs import TradeoffSettings
from spark_fair.batch.store.scorer import Scorer
from spark_fair.batch.training.pipeline import make_estimator, preparation_of
from spark_fair.models.shared.stages import fit_together
from spark_fair.report import formats
from spark_fair.report.charts import LineChart, Series
from spark_fair.report.page import PageTop, ReportSection, prose, render_page

_RATIOS = (0.9, 0.95, 0.98, 0.995)


def search(
    data: Dataset, settings: TradeoffSettings, facts: dict[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    """The table, the page and the record as text; and the best point with all of them."""
    setting = "covariance_factor" if settings.factors else "min_impact_ratio"
    values = settings.factors or sorted({*(settings.ratios or [*_RATIOS, settings.required_ratio])})
    goals = [{"covarianceFactor" if settings.factors else "minImpactRatio": value} for value in values]
    estimators = [make_estimator(data, settings, goal) for goal in [{"covarianceBound": math.inf}, *goals]]
    preparation, points = preparation_of(data, settings), []
    models = fit_together(estimators, data.with_groups(preparation.for_fit(data.train)))
    for value, (model, _) in zip([None, *values], models, strict=True):
        with priced(Scorer.of_fit(preparation, model, {}), data, settings) as rows:
            quality = rows.quality()
            points.append(
                {
                    setting: value,
                    "goal_met": model.summary.goalMet,
                    "impact_ratio": model.summary.impactRatio,
                    "validation_impact_ratio": lowest_ratio(rows.sums(), settings),
                    "validation_deviance_explained": quality["devianceExplained"],
                    "validation_actual_to_expected": quality["actualToExpected"],
                }
            )
    fair = [
        each
        for each in points
        if each["goal_met"] and (each["validation_impact_ratio"] or 0) >= settings.required_ratio
    ]
    best = max(fair, key=lambda each: each["validation_deviance_explained"] or -math.inf, default=None)
    found, table = formats.json_safe({"best": best, "points": points}), pd.DataFrame(points)
    verdict, *notes = prose(
        "price_search", best=best, free=points[0], setting=setting, required=settings.required_ratio
    )
    line = Series(
        "held-out rows", list(table.validation_impact_ratio), list(table.validation_deviance_explained)
    )
    chart = LineChart(
        "The cost of each ratio",
        [line],
        "Ratio of mean prices",
        "Deviance explained",
        percent=True,
        x_threshold=(settings.required_ratio, "required"),
    )
    page = render_page(
        title="Search for fairer prices",
        top=PageTop(verdict, "none" if best else "adverse", parts=[chart]),
        sections=[ReportSection("Models", notes, table)],
        provenance=facts,
    )
    record = json.dumps(found | {"provenance": formats.json_safe(facts)}, indent=2)
    return [formats.spreadsheet_csv(table), page, record], found
