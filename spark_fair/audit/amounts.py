"""The `audit_amounts` function: pay, prices, rates or limits, compared across groups."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.audit import counting
from spark_fair.audit.amount_figures import amount_tables
from spark_fair.audit.amount_result import AmountAudit
from spark_fair.audit.counting import ControlData, cached_controls, expanded, own_controls
from spark_fair.audit.ranking import is_finite
from spark_fair.audit.settings import CONFIDENCE, AuditRequest, as_list, check_number
from spark_fair.core import amounts
from spark_fair.core.data.passes import Request, Sums, run, together
from spark_fair.core.explain.least_squares import regress
from spark_fair.core.settings import Control
from spark_fair.engine.columns import (
    intersection_column,
    intersection_name,
    number_column,
    require_spark_frame,
)
from spark_fair.engine.training_rows import find_controls
from spark_fair.errors import InvalidInputError

MAX_GAP = 0.05


def audit_amounts(
    df: DataFrame,
    *,
    amount: str,
    favorable_amount: str,
    sensitive: str | Sequence[str] = (),
    controls: str | Sequence[str] = (),
    categorical_controls: str | Sequence[str] = (),
    within: str | Sequence[str] = (),
    exposure: str | None = None,
    loss: str | None = None,
    max_gap: float = MAX_GAP,
    logarithm: bool = True,
    weight: str | None = None,
    count: str | None = None,
    period: str | None = None,
    reference_groups: Mapping[str, Any] | None = None,
    min_group_size: float = 30,
    intersectional: bool = True,
    group_probabilities: Mapping[str, Sequence[str]] | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    confidence: float = CONFIDENCE,
) -> AmountAudit:
    """Compare an amount across groups. The arguments that are not listed here are those of `audit`.

    Args:
        favorable_amount: "high" for pay or a limit, "low" for a price.
        controls, categorical_controls: accepted factors, as in `explain`. Findings follow the gap after them.
        within: the category of worker or of risk. It is a control too, and each category's gap is listed.
        exposure: the amount is a total over this, such as years of cover, and is compared for one unit of it.
        loss: the claims that go with a premium, which give each group's loss ratio.
        max_gap: a gap against a group of this size or more is a finding.
        logarithm: adjust the logarithm of the amount, or else the amount in its own units.
    """
    require_spark_frame(df, "audit_amounts")
    if favorable_amount not in ("high", "low"):
        raise InvalidInputError(
            f"favorable_amount is {favorable_amount!r}. Say whether people want '{amount}' 'high' or 'low'."
        )
    check_number("max_gap", max_gap, 0, 1, "above 0 and at most 1, such as 0.05")
    number_column(df, amount, "amount")
    shared: dict[str, Any] = {
        name: value for name, value in locals().items() if name in AuditRequest.__annotations__
    }
    request = replace(AuditRequest(**shared, score=amount, favorable_score=favorable_amount), count=None)
    by_level = as_list(categorical_controls)
    names = list(dict.fromkeys([*as_list(controls), *by_level]))
    if amount.lower() in map(str.lower, [*names, *request.within]):
        raise InvalidInputError(f"'{amount}' is both the amount and a control. Drop it from the controls.")
    df = expanded(df, count)
    found, columns = find_controls(df, names, by_level)
    given = {"exposure": exposure, "loss": loss}
    numbers = {role: number_column(df, name, role) for role, name in given.items() if name}
    rows = counting.select_rows(
        df, request, {"exposure": F.lit(1.0), "loss": F.lit(0.0), **numbers, **columns}
    )
    needs_logarithm = bool(logarithm and (names or request.within))
    errors = _errors(request, exposure, loss, needs_logarithm)
    layout, places, columns = _layout(rows, request, list(columns), list(errors.values()))
    if request.within:
        found += [Control(intersection_name(request.within), layout.splits["within"], True)]
    value = F.try_divide("score", "exposure")
    columns["outcome"] = F.log(value) if needs_logarithm else value
    weights = F.when(is_finite(value), F.col("weight") * F.col("exposure")).otherwise(0.0)
    with cached_controls(rows, columns, F.col("score").isNull(), weights, "audit_amounts") as cached:
        data = ControlData(cached)
        first = data.total(Request(partial(amounts.first_pass, layout, len(errors)), "adding up the amounts"))
        _check(first, list(errors), amount)
        adjusted = places if found else {}
        solvers = [regress(place, own_controls(found, request, name)) for name, place in adjusted.items()]
        spreads, *regressions = run(
            data, together([amounts.distributions(layout, first, confidence), *solvers])
        )
    own = {
        "amount": amount,
        "favorable_amount": favorable_amount,
        **given,
        "max_gap": max_gap,
        "controls": names,
    }
    settings = (
        {name: asdict(request)[name] for name in shared} | own | {"logarithm": logarithm, "count": count}
    )
    tables = amount_tables(
        first["cells"], spreads, dict(zip(adjusted, regressions, strict=True)), request, settings
    )
    return AmountAudit.of(tables, settings, request.intersection, first["missing"]).with_provenance(
        spark_version=df.sparkSession.version
    )


def _errors(
    request: AuditRequest, exposure: str | None, loss: str | None, is_logged: bool
) -> dict[str, Column]:
    errors = {
        text.replace("the score", "the amount"): test for text, test in counting.errors(request).items()
    }
    has_amount = F.col("score").isNotNull()
    message = f"the exposure '{exposure}' is not a positive number. Mend or drop those rows."
    errors[message] = has_amount & ~(is_finite(F.col("exposure")) & (F.col("exposure") > 0))
    message = f"the loss '{loss}' is missing or infinite. Write 0 where there was no claim."
    errors[message] = has_amount & ~is_finite(F.col("loss"))
    message = (
        f"the amount '{request.score}' is zero or negative, which has no logarithm. Drop those rows, or take "
        "the adjusted gap in the amount's units, with logarithm=False (--no-logarithm)."
    )
    return errors | {message: (F.col("score") <= 0) & F.lit(is_logged)}


def _layout(
    rows: DataFrame, request: AuditRequest, controls: list[str], errors: list[Column]
) -> tuple[amounts.Layout, dict[str, Control], dict[str, Column]]:
    """The columns as `cached_controls` takes them, after the controls' own. The last number is the error."""
    kinds = {
        kind: [F.col(name) for name in controls if name.startswith(kind)] for kind in ("category", "number")
    }

    def placed(kind: str, value: Column) -> int:
        kinds[kind].append(value)
        return len(kinds[kind]) - 1

    def crossed(parts: list[str]) -> int:
        return placed("category", intersection_column(rows, parts, "sensitive"))

    groups = [(name, group) for name, own in request.group_probabilities.items() for group in own]
    splits = {"within": counting.strata_of(request), "period": ["period"] * bool(request.period)}
    layout = amounts.Layout(
        attributes={name: crossed(parts) for name, parts in request.categories.items()},
        probabilities={
            name: placed("number", share)
            for name, share in zip(groups, counting.shares(request).values(), strict=True)
        },
        splits={name: crossed(parts) for name, parts in splits.items() if parts},
        amount=placed("number", F.try_divide("score", "exposure")),
        loss=placed("number", F.try_divide("loss", "exposure")),
    )
    placed("number", F.coalesce(*(F.when(test, float(n)) for n, test in enumerate(errors, 1)), F.lit(0.0)))
    columns = {f"{kind}{place}": value for kind, own in kinds.items() for place, value in enumerate(own)}
    return layout, {name: Control(name, place, True) for name, place in layout.attributes.items()}, columns


def _check(first: Sums, errors: list[str], amount: str) -> None:
    for rows, message in zip(first["errors"] if first else [], errors, strict=False):
        if rows:
            raise InvalidInputError(f"In {rows:,} of the rows, {message}")
    for refusal in first.get("refusals", []) if first else []:
        raise InvalidInputError(refusal)
    if not (first and first["wholes"]):
        raise InvalidInputError(f"No row has an amount in '{amount}', so there is nothing to audit.")
