"""Refusing Params that give a column two roles, or that name a column which is no input."""

import difflib
from collections.abc import Iterable

from spark_fair.errors import InvalidInputError
from spark_fair.stages.scorecard.params import BinParams


def check_roles(params: BinParams, champion: str | None) -> None:
    names = params.getInputCols()
    if not names:
        raise InvalidInputError("inputCols is empty. Name the columns that the model may use.")
    probabilities = [name for columns in params.getGroupProbabilityCols().values() for name in columns]
    roles = {
        "sensitiveCols": params.getSensitiveCols(),
        "continuousSensitiveCols": params.getContinuousSensitiveCols(),
        "groupProbabilityCols": probabilities,
        "labelCol": [params.getLabelCol()],
    }
    # Spark matches names whatever their case.
    role_of = {name.lower(): role for role, columns in roles.items() for name in columns}
    for setting, columns in (("championCol", [champion] if champion else []), ("inputCols", names)):
        for name in columns:
            if name.lower() in role_of:
                raise InvalidInputError(
                    f"'{name}' is in both {role_of[name.lower()]} and {setting}. A model gives no weight "
                    f"to an attribute or the label, and counts no column twice. Take it out of {setting}."
                )
            role_of[name.lower()] = setting
    if champion and params.getMonotone().get(champion, 1) != 1:
        raise InvalidInputError(
            f"monotone names the champion, '{champion}', whose higher score is always more favorable. Take "
            "it out of monotone, and reverse the score if it is a risk."
        )
    with_champion = [*names, champion] if champion else names
    _check_among("categoricalCols", params.getCategoricalCols(), names)
    _check_among("specialValues", params.getSpecialValues(), names)
    _check_among("monotone", params.getMonotone(), with_champion)
    _check_among("fixedCols", params.getFixedCols(), with_champion)
    _check_among(
        "reasonText",
        params.getOrDefault("reasonText") if params.hasParam("reasonText") else (),
        with_champion,
    )


def _check_among(setting: str, given: Iterable[str], names: list[str]) -> None:
    for name in given:
        if name not in names:
            nearest = difflib.get_close_matches(name.lower(), names, n=1)
            hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names[:30])}."
            raise InvalidInputError(f"{setting} names '{name}', which is not one of the inputs. {hint}")
