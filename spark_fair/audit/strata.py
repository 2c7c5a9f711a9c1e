"""An audit within strata. Spark adds up the strata, and the driver gets sums for each pair of groups."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.audit import counting
from spark_fair.audit.result import Audit
from spark_fair.audit.settings import AuditRequest
from spark_fair.core.fairness.ratios import GroupRatios, lowest_ratio
from spark_fair.core.fairness.strata import PAIR_TERMS
from spark_fair.engine import sql
from spark_fair.engine.columns import group_column, intersection_column
from spark_fair.errors import InvalidInputError
from spark_fair.report import formats
from spark_fair.report.page import ReportSection, prose
from spark_fair.report.tables import TextTable

_MOST_PAIRS = 200_000
_MOST_LISTED = 20
_SUMS = ("people", "chosen", "n", "a", "squares")


@dataclass(frozen=True)
class Strata:
    """`table` has a row for each attribute and stratum, with the sums of its groups in `members`."""

    table: DataFrame
    settings: AuditRequest

    @staticmethod
    def of(rows: DataFrame, settings: AuditRequest, is_selected: Column, by: list[str]) -> "Strata":
        """`rows` are as `counting.select_rows` gives them. Any with no stratum or decision is left out."""
        members = [
            _member(name, intersection_column(rows, parts, name), F.lit(1.0))
            for name, parts in settings.categories.items()
        ]
        shares = counting.shares(settings)
        for i, (name, groups) in enumerate(settings.group_probabilities.items()):
            members += [
                _member(name, F.lit(group), shares[counting.share_name(i, j)])
                for j, group in enumerate(groups)
            ]
        keys = {name: group_column(rows, name, "within") for name in [*counting.strata_of(settings), *by]}
        copies = F.col("copies") if settings.count else F.lit(1.0)
        long = rows.select(
            *(key.alias(name) for name, key in keys.items()),
            *(
                "weight",
                copies.alias("copies"),
                is_selected.cast("int").alias("x"),
                F.inline(F.array(*members)),
            ),
        ).dropna()
        terms = ("copies * share", "copies * share * x", "weight * share", "weight * share * x")
        sums = map("sum({}) AS {}".format, (*terms, "pow(weight * share, 2) / copies"), _SUMS)
        # One shuffle serves both aggregations.
        cells = long.where("weight * share > 0").repartition(*keys).groupBy("attribute", *keys, "group")
        listed = F.collect_list(F.struct("group", *_SUMS)).alias("members")
        return Strata(cells.agg(*map(F.expr, sums)).groupBy("attribute", *keys).agg(listed), settings)

    def pair_sums(self, by: list[str]) -> pd.DataFrame:
        pairs = self.table.selectExpr("*", "explode(members) AS own").selectExpr(
            "*", "explode(members) AS other"
        )
        terms = _beside_other(
            pairs.where("own.group != other.group"), "attribute", *by, "other.group AS other"
        )
        sums = (F.expr(f"coalesce(double(sum({term})), 0) AS {name}") for name, term in PAIR_TERMS.items())
        grouped = terms.groupBy("attribute", *by, "group", "other").agg(*sums)
        found = grouped.limit(_MOST_PAIRS + 1).collect()
        if len(found) > _MOST_PAIRS:
            raise InvalidInputError(
                f"Within strata, over {_MOST_PAIRS:,} pairs of groups meet, which is the limit. Merge "
                "groups, or turn intersectional off."
            )
        if not found:
            raise InvalidInputError(
                f"No stratum of '{', '.join(self.settings.within)}' has two groups to compare. If each is "
                "one row, or one group, name a broader column in within."
            )
        return pd.DataFrame(found, columns=grouped.columns)

    def against(self, references: dict[str, str]) -> DataFrame:
        """A row for each stratum and group. Its ratio is null where the stratum lacks the reference."""
        pairs = sql.texts(text for pair in references.items() for text in pair)
        reference = f"try_element_at(map({pairs}), attribute)"
        rows = self.table.selectExpr(
            "*",
            f"get(filter(members, each -> each.group = {reference}), 0) AS other",
            "explode(members) AS own",
        )
        name = f"concat_ws(' & ', {', '.join(counting.strata_of(self.settings))}) AS stratum"
        return _beside_other(rows, "attribute", name).selectExpr(
            *("attribute", "stratum", "group", "people AS count", "chosen AS selected", "a / n AS rate"),
            *("try_divide(a * m, n * c) AS impact_ratio", f"{PAIR_TERMS['shortfall']} AS shortfall"),
            *("c / m AS reference_rate", "n / unit AS effective_count", "m / unit AS reference_count"),
        )


def _member(attribute: str, group: Column, share: Column) -> Column:
    return F.struct(F.lit(attribute).alias("attribute"), group.alias("group"), share.alias("share"))


def _beside_other(pairs: DataFrame, *kept: str) -> DataFrame:
    """With the names that PAIR_TERMS use."""
    other = ("other.n AS m", "other.a AS c", "own.n + other.n AS total")
    return pairs.selectExpr(
        *kept, "own.*", *other, "(own.squares + other.squares) / (own.n + other.n) AS unit"
    )


def largest_shortfalls(strata: DataFrame, attributes: list[str], tests: int) -> pd.DataFrame:
    """With Fisher's exact test, and Bonferroni's allowance for the number of `tests`."""
    from scipy.stats import fisher_exact  # half a second, which other audits need not pay

    short = strata.where(F.col("attribute").isin(attributes) & (F.col("shortfall") > 1e-9))
    found = short.orderBy(F.desc("shortfall"), "attribute", "stratum", "group").limit(_MOST_LISTED).collect()
    table = pd.DataFrame(found, columns=strata.columns)

    def p_value(*sides: tuple[float, float]) -> float:
        return float(fisher_exact([[round(n * rate), round(n * (1 - rate))] for n, rate in sides])[1])

    table["p_value"] = [
        p_value((row.effective_count, row.rate), (row.reference_count, row.reference_rate)) for row in found
    ]
    return table.assign(adjusted_p_value=(table.p_value * tests).clip(upper=1))


def strata_section(report: Audit, shortfalls: pd.DataFrame) -> ReportSection:
    required, within = report.settings["min_impact_ratio"], formats.listed(report.settings["within"])
    groups = report.groups[~report.groups.reference & (report.groups.attribute != report.intersection)]
    beside = {
        "Group": lambda row: f"{row.group} ({row.attribute})",
        "Pooled ratio": lambda row: formats.ratio(row.pooled_ratio, required),
        "Within strata": lambda row: formats.ratio(row.impact_ratio, required),
        "Shortfall": lambda row: formats.decimal(row.shortfall, 1),
        "People with no one to compare": lambda row: formats.count(row.uncompared),
    }
    listed = {
        "Stratum": lambda row: row.stratum,
        "Group": lambda row: row.group,
        "Selected": lambda row: f"{formats.count(row.selected)} of {formats.count(row.count)}",
        "Reference's rate": lambda row: formats.percent(row.reference_rate),
        "Ratio": lambda row: formats.ratio(row.impact_ratio, required),
        "Shortfall": lambda row: formats.decimal(row.shortfall, 1),
        "p": lambda row: formats.p_value(row.p_value),
        "p, allowing for their number": lambda row: formats.p_value(row.adjusted_p_value),
    }
    tables = [TextTable.of(groups.itertuples(), beside, "Against the reference group")]
    if len(shortfalls):
        tables.append(TextTable.of(shortfalls.itertuples(), listed, "The largest shortfalls", ["Group"]))
    doubts = list(_disagreements(report, required))
    summary = (
        " ".join(doubts) or f"Pooled and within {within}, the ratios are on the same side of {required:g}."
    )
    title, tone = f"Within {within}", "inconclusive" if doubts else ""
    return ReportSection(title, prose("strata"), parts=tables, summary=summary, tone=tone)


def _disagreements(report: Audit, required: float) -> Iterator[str]:
    for (attribute, label), within in report.ratios.items():
        pooled = GroupRatios(**{each.name: getattr(within, each.name) for each in fields(GroupRatios)})
        before, after = lowest_ratio([pooled]), lowest_ratio([within])
        if (
            label is None
            and before is not None
            and after is not None
            and (before < required) != (after < required)
        ):
            yield (
                f"By {attribute}, pooling {'hides' if after < required else 'makes'} a gap: the lowest ratio "
                f"is {formats.ratio(before, required)} pooled and {formats.ratio(after, required)} within "
                "strata, which the findings follow."
            )
