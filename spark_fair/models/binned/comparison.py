"""A repaired model beside the champion that it corrects, on any labelled rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_fair.additive.definition import TICKS_PER_POINT, Card
from spark_fair.additive.scoring import OutputNames, number_value, score
from spark_fair.core.champion import SideBySide, side_by_side
from spark_fair.core.data.blocks import Array
from spark_fair.core.data.subgroups import Subgroups
from spark_fair.core.diagnostics.evidence import judge_counts
from spark_fair.core.fairness.ratios import lowest_ratio
from spark_fair.core.settings import Goal
from spark_fair.engine.spark_data import SparkData
from spark_fair.errors import InvalidInputError
from spark_fair.models.shared.request import FitRequest
from spark_fair.report.formats import json_safe

_SCORES = "_spark_fair_scores"


@dataclass(frozen=True, repr=False)
class ChampionComparison:
    column: str
    weight: float
    """Log-odds for each unit of the champion's score, or of its log-odds: 1 keeps a probability whole."""
    unconstrained_weight: float
    model: dict[str, float | None]
    """selection_rate, impact_ratio, auc and accuracy."""
    champion: dict[str, float | None]
    """The same, and the cutoff at which it comes nearest to the model's share."""
    changed: float
    """The share of rows whose decision differs: those that gained, and those that lost."""
    gained: float
    lost: float
    groups: pd.DataFrame
    """attribute, group, count, rate, champion_rate, changed, gained, lost."""

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        return json_safe(vars(self))

    def __repr__(self) -> str:
        figures = pd.DataFrame({"this model": self.model, "champion alone": self.champion}, dtype=float)
        return f"{figures.loc[list(self.model)].round(4)}\n\n{self.groups.round(4).to_string(index=False)}"


def compare_with_champion(card: Card, request: FitRequest, df: DataFrame) -> ChampionComparison:
    if card.champion is None:
        raise InvalidInputError("This scorecard has no champion to compare with. Fit it with championCol.")
    only_points = OutputNames(points=_SCORES, raw_prediction="", probability="", prediction="")
    scored = score(card, df, only_points, skip_invalid=request.source.skip_invalid)
    both = F.array(F.col(_SCORES), number_value(df, card.champion.column))
    scored = scored.withColumn(_SCORES, F.when(F.col(_SCORES).isNotNull(), array_to_vector(both)))
    source, goal = replace(request.source, features=_SCORES), request.goal
    with SparkData(scored, source, "Comparing with the champion") as data:
        cutoff = card.cutoff_points - 0.5 / TICKS_PER_POINT
        found = side_by_side(data, source.attributes_of(df), goal, cutoff, data.sample_limits)
    alone = _figures(found, goal, "favorable_before")
    return ChampionComparison(
        column=card.champion.column,
        weight=card.champion.slope / card.scale.points_per_log_odds,
        unconstrained_weight=card.champion.unconstrained_slope / card.scale.points_per_log_odds,
        model={**_figures(found, goal, "favorable"), "auc": found.auc},
        champion={**alone, "auc": found.champion_auc, "cutoff": found.champion_cutoff},
        groups=_groups(found),
        **{move: float(shares[-1]) for move, shares in _moves(found).items()},
    )


def _figures(found: SideBySide, goal: Goal, which: str) -> dict[str, float | None]:
    return {
        "selection_rate": found.counts.share(which),
        "impact_ratio": lowest_ratio(judge_counts(found.counts, goal, goal.compared_labels, which).values()),
        "accuracy": found.counts.quality(goal.favorable_label, which)["accuracy"],
    }


def _moves(found: SideBySide) -> dict[str, Array]:
    """Shares of each subgroup, the last of which is everyone."""
    now, before, gained = (
        found.counts.rates((None,), key) for key in ("favorable", "favorable_before", "gained")
    )
    lost = np.maximum(before + gained - now, 0.0)
    return {"changed": gained + lost, "gained": gained, "lost": lost}


def _groups(found: SideBySide) -> pd.DataFrame:
    counts, everyone = found.counts, (None,)
    figures = pd.DataFrame(
        {
            "count": counts.merged(counts.sizes.rows, everyone).round().astype(int),
            "rate": counts.rates(everyone),
            "champion_rate": counts.rates(everyone, "favorable_before"),
            **_moves(found),
        }
    )
    places = {
        subgroup: (section.attribute.name, group)
        for section in Subgroups(counts.subgroups.attributes, everyone).sections()
        for subgroup, group in zip(section.members, section.attribute.groups, strict=False)
    }
    names = pd.DataFrame(list(places.values()), index=list(places), columns=["attribute", "group"])
    return names.join(figures).reset_index(drop=True)
