"""The scorecard's own Params. Their names are file format."""

import math
from collections.abc import Iterable
from typing import Any

from spark_fair.additive.definition import Scale
from spark_fair.core.settings import MAX_NEWTON_FEATURES
from spark_fair.models.shared import param_checks as check
from spark_fair.models.shared.declaration import param
from spark_fair.models.shared.params import CommonParams, ProbabilityParams, SharedParams

MAX_CARD_BINS = MAX_NEWTON_FEATURES - 1
"""Over all columns. One feature is left for a champion."""

_DIRECTIONS = {"up": 1, "down": -1, "free": 0}


def _direction(value: Any) -> int | None:
    if isinstance(value, str):
        return (_DIRECTIONS | {str(sign): sign for sign in _DIRECTIONS.values()}).get(value.lower())
    return int(value) if check.is_number(value) and value in _DIRECTIONS.values() else None


def _codes(value: Any) -> list[float] | None:
    listed = list(value) if isinstance(value, Iterable) else [value]
    is_valid = all(check.is_number(code) and math.isfinite(code) for code in listed)
    return list(dict.fromkeys(map(float, listed))) if is_valid else None


def _words(value: Any) -> str | None:
    return str(value) if isinstance(value, str) and value.strip() else None


_directions = check.by_name(
    check.ValueCheck(_direction, "", str, ""),
    "1 or up, -1 or down, or 0 or free for each column",
    "COL=up|down|free",
)
_special_values = check.by_name(
    check.ValueCheck(_codes, "", list[float], ""),
    'finite numbers for each column, as in {"months_since": [-7, -8]}',
    "COL=X,...",
)
_reasons = check.by_name(
    check.ValueCheck(_words, "", str, ""),
    'words for each column, as in {"income": "Income too low"}',
    "COL=TEXT",
)
_positive = check.number(0, open_below=True)


class BinParams(CommonParams):
    """Scorecards and rating tables"""

    _profile: Any = None
    """The `InputProfile` of the rows to be fitted, if a job has made it."""

    inputCols, getInputCols, setInputCols = param(
        check.names, "the raw columns: numbers, text or booleans", default=[], flag=False
    )
    categoricalCols, getCategoricalCols, setCategoricalCols = param(
        check.names, "numbers among them that are codes for categories", default=[], flag=False
    )
    maxBins, getMaxBins, setMaxBins = param(
        check.whole(2, 256), "the most bins of a column, besides special and missing values", default=32
    )
    minBinCount, getMinBinCount, setMinBinCount = param(
        check.whole(0),
        "the fewest rows of an interval, or of a level with its own bin",
        default=10,
        flag=False,
    )
    specialValues, getSpecialValues, setSpecialValues = param(
        _special_values, "by column, codes that each get a bin of their own", default={}
    )
    monotone, getMonotone, setMonotone = param(
        _directions,
        "by column: more never lowers the points or the price (1, up), never raises them (-1, down), or may "
        "do either (0, free); other numbers keep any direction that the data shows without the goal",
        default={},
    )
    fixedCols, getFixedCols, setFixedCols = param(
        check.names, "columns whose points or relativities the goal leaves as they are", default=[]
    )


class ScorecardParams(ProbabilityParams, SharedParams, BinParams):
    """The scorecard"""

    regParam, getRegParam, setRegParam = param(
        check.number(0), "the strength of the penalty, which for a scorecard is 1 / the rows unless set"
    )
    championCol, getChampionCol, setChampionCol = param(
        check.text,
        "another model's score, higher being more favorable, which the points correct",
        flag="champion",
    )
    reasonText, getReasonText, setReasonText = param(
        _reasons, "by column, the words for a denial letter; the same words make one reason", default={}
    )
    anchorPoints, getAnchorPoints, setAnchorPoints = param(
        check.number(-1e5, 1e5), "the points at the anchor's odds", default=Scale.anchor_points
    )
    anchorOdds, getAnchorOdds, setAnchorOdds = param(
        _positive, "the odds of the favorable label at the anchor's points", default=Scale.anchor_odds
    )
    pointsToDoubleOdds, getPointsToDoubleOdds, setPointsToDoubleOdds = param(
        check.number(0.5, 1000), "the points that double the odds", default=Scale.points_to_double_odds
    )
    pointsCol, getPointsCol, setPointsCol = param(
        check.text,
        "the output column of points, where more is more favorable; empty for none",
        default="points",
        flag=False,
        after_fit=True,
    )
