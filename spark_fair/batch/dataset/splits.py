"""The training and held-out rows of `train` and `tradeoff`, and all that is learnt of them before the fit."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_fair.batch.columns import checks
from spark_fair.batch.columns.encodings import Category, Feature, FeatureReader
from spark_fair.batch.columns.learning import ColumnNote, column_notes, learn_features, notes_table
from spark_fair.batch.columns.profile import ProfilePlan, Side, TableProfile, profile_rows
from spark_fair.batch.dataset import holdout, validity
from spark_fair.batch.dataset.attributes import Attributes
from spark_fair.batch.dataset.chosen import ChosenColumns, choose_columns
from spark_fair.batch.dataset.holdout import HELD_OUT
from spark_fair.batch.dataset.keeping import kept
from spark_fair.batch.dataset.loading import account_for, count_unmatched
from spark_fair.batch.dataset.outcomes import Outcomes, split_outcomes
from spark_fair.batch.dataset.selection import no_rows
from spark_fair.batch.dataset.validity import EXPOSURE, LABEL, WEIGHT
from spark_fair.batch.io.readings import Reading
from spark_fair.batch.io.values import Values, numbers, refuse_identifiers, too_many_values
from spark_fair.batch.names import matching_names, merge_spellings
from spark_fair.batch.runtime import failures
from spark_fair.batch.settings.model import ModelSettings
from spark_fair.core.binning.bins import value_key
from spark_fair.engine.arrow_profile import TextSummary
from spark_fair.errors import InvalidInputError
from spark_fair.models.shared.leakage import find_leaks

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """`train` and `held_out` have the columns as read, LABEL, and perhaps WEIGHT and EXPOSURE.

    LABEL is an amount, or 1 where it is favorable.
    """

    train: DataFrame
    held_out: DataFrame
    learnt: list[Feature]
    champion: str | None
    """The last of the features, if it is another model's score."""
    leaks: dict[str, str]
    """The features that all but reveal the label or an attribute, and what, unless `--keep` names them."""
    attributes: Attributes
    groups: dict[str, Column]
    reference_groups: dict[str, str]
    outcomes: Outcomes
    weight: str | None
    exposure: str | None
    controls: list[str]
    counts: dict[str, int]
    account: dict[str, Any]
    profile: Side
    sample: pd.DataFrame
    """Of the training rows: each feature as a number or as text."""
    columns: list[ColumnNote]
    readings: dict[str, Reading]
    source_types: dict[str, str]
    """The input columns behind the features, with their types in Spark, on which a derivation depends."""
    derivations: dict[str, str]
    """Those that the features need, and that scoring must therefore repeat."""

    @property
    def features(self) -> list[str]:
        return [feature.name for feature in self.learnt]

    def with_groups(self, df: DataFrame) -> DataFrame:
        """Replace the sensitive columns by their groups. Another model may first need them as they were."""
        return df.withColumns(self.groups)


@dataclass(frozen=True)
class _Profiled:
    chosen: ChosenColumns
    plan: ProfilePlan
    profile: TableProfile
    amounts: dict[str, Column]


@contextmanager
def open_dataset(
    spark: SparkSession, settings: ModelSettings, also_keep: Sequence[str] = ()
) -> Iterator[Dataset]:
    """Every step sees the same rows. All their errors are named at once."""
    with ExitStack() as keeping:
        with failures.gathered():
            found = _profiled(choose_columns(spark, settings, also_keep), settings, keeping)
            if amounts := _amounts_held_as_text(found):
                keeping.close()
                found = _profiled(choose_columns(spark, settings, also_keep, amounts), settings, keeping)
            data = _dataset(found, settings)
            if not getattr(settings, "dry_run", False):
                log.info("The columns:\n%s", notes_table(data.columns))
        yield data


def _profiled(chosen: ChosenColumns, settings: ModelSettings, keeping: ExitStack) -> _Profiled:
    counted = chosen.attributes.to_count | ({} if settings.regressor else {chosen.label: "--label"})
    refuse_identifiers(chosen.rows, counted)
    is_hashed_by_content = holdout.is_hashed(settings) and not settings.id
    rows = keeping.enter_context(kept(chosen.rows, is_costly=is_hashed_by_content))
    attributes, sampled = chosen.attributes, {}
    amounts: dict[str, Column] = {}
    named = {WEIGHT: chosen.weight, EXPOSURE: chosen.exposure, LABEL: settings.regressor and chosen.label}
    for role, name in named.items():
        with failures.noted():
            amounts |= {role: numbers(rows, name, role.replace("fair_", "--"))} if name else {}
    with failures.noted():
        sampled = attributes.uncounted(rows)
    far = attributes.far_values(rows)
    rows, grouping, sampled = rows.withColumns(far), [*counted, *far], sampled | amounts
    plan = replace(
        chosen.rules.plan(FeatureReader(rows)), grouping=grouping, also_sampled=sampled, held_out=HELD_OUT
    )
    plan = validity.with_row_checks(plan, chosen, settings, amounts)
    if settings.kind.is_binned and (LABEL in amounts or not settings.regressor):
        plan = replace(
            plan,
            sketched={name: settings.special_values_of(name) for name in plan.numbers if name not in counted},
            label=LABEL if settings.regressor else chosen.label,
            favorable=set(map(value_key, settings.favorable_label)),
            weight=WEIGHT,
        )
    if (profile := profile_rows(rows, plan)) is None:
        raise no_rows(settings)
    for name, values in profile.grouping.items():
        if not values.is_complete:
            raise too_many_values(name, counted.get(name, "--band"))
    return _Profiled(chosen, plan, profile, amounts)


def _amounts_held_as_text(found: _Profiled) -> list[str]:
    """A CSV file's reader has tried every column already. Other text is tried only on this evidence."""
    chosen = found.chosen
    return [
        name
        for name in found.plan.categories
        if name in chosen.loaded.readings and name not in chosen.rules.categorical
        if not chosen.rules.why_text.get(name)
        if isinstance(text := found.profile.train.columns[name], TextSummary) and checks.holds_amounts(text)
    ]


def _dataset(found: _Profiled, settings: ModelSettings) -> Dataset:
    chosen, profile, loaded = found.chosen, found.profile, found.chosen.loaded
    rows, attributes = chosen.rows, chosen.attributes
    unmatched = count_unmatched(rows) if loaded.restricted else 0
    values = {name: merge_spellings(counted.counts) for name, counted in profile.grouping.items()}
    attributes.check(values)
    valid = validity.valid_rows(rows, found.plan, profile, settings)
    if settings.regressor:
        holdout.check_sides(
            settings, None, train=profile.train.rows, favorable=0, held_out=profile.held_out.rows
        )
        outcomes, labels = Outcomes(chosen.label, [], [], {}), profile.sample.reindex(columns=[LABEL])[LABEL]
    else:
        outcomes = _outcomes(chosen.label, values[chosen.label], profile, settings)
        labels = profile.sample[chosen.label].isin(outcomes.favorable_spellings)
        valid = valid.withColumn(LABEL, outcomes.coded(rows))
    if not profile.train.rows:
        raise InvalidInputError("There are no rows to learn the features from.")
    learnt, dates = _features(found, settings)
    champion = chosen.roles.features[-1] if settings.champion else None
    names = [feature.name for feature in learnt]
    leaks = _leaks(profile.sample, names, attributes, labels, champion, settings.keep)
    valid = valid.withColumns(found.amounts)
    needed = chosen.sources(names, settings)
    groups, references = {}, {}
    with failures.noted():
        groups = attributes.tidied(rows, values)
        references = attributes.reference_groups(settings.reference_groups, values)
    train, held_out = profile.train.rows, profile.held_out.rows
    counts = {"selected": profile.rows, "skipped": profile.rows - train - held_out}
    counts |= {"train": train, "held_out": held_out, "unmatched_ids": unmatched}
    return Dataset(
        train=valid.where(~F.col(HELD_OUT)),
        held_out=valid.where(F.col(HELD_OUT)),
        learnt=learnt,
        champion=champion,
        leaks=leaks,
        attributes=attributes,
        groups=groups,
        reference_groups=references,
        outcomes=outcomes,
        weight=chosen.weight and WEIGHT,
        exposure=chosen.exposure and EXPOSURE,
        controls=chosen.controls,
        counts=counts,
        account=_account(chosen, counts, settings),
        profile=profile.train,
        sample=profile.sample,
        columns=_notes(chosen, learnt, dates, settings),
        readings=loaded.readings,
        source_types={
            field.name: field.dataType.typeName()
            for field in loaded.rows.schema.fields
            if field.name in needed and field.name in loaded.readings
        },
        derivations={name: sql for name, sql in settings.derive.items() if name in needed},
    )


def _account(chosen: ChosenColumns, counts: dict[str, int], settings: ModelSettings) -> dict[str, Any]:
    """Of --input alone, without the rows of --validation."""
    used, skipped = counts["train"] + counts["held_out"] * (not settings.validation), counts["skipped"]
    if settings.validation and skipped:
        skipped = chosen.rows.where(~F.col(HELD_OUT)).count() - used
    return account_for(chosen.loaded.table, settings, used, {"with no label or a bad number": skipped})


def _leaks(
    sample: pd.DataFrame,
    features: list[str],
    attributes: Attributes,
    labels: pd.Series,
    champion: str | None,
    allowed: list[str],
) -> dict[str, str]:
    if not set(attributes.columns) <= set(sample.columns):  # one has an error, which is already reported
        return {}
    leaks, numeric = {}, attributes.probabilities | {name: [name] for name in attributes.continuous}
    for name, what in find_leaks(sample, features, attributes.categorical, numeric, labels, champion):
        fix = ""
        if not matching_names(name, allowed):
            fix = f" The gate fails it. Give --exclude {name}, or --keep {name} if the model may use it."
            leaks[name] = what
        log.warning("The feature '%s' all but reveals %s.%s", name, what, fix)
    return leaks


def _outcomes(label: str, values: Values, profile: TableProfile, settings: ModelSettings) -> Outcomes:
    outcomes = None
    with failures.noted():
        outcomes = split_outcomes(
            label, values, settings.favorable_label, settings.unfavorable_label, "label"
        )
    trained = profile.train.columns[label]
    assert isinstance(trained, TextSummary)
    favorable = sum(trained.counts.get(text, 0) for text in outcomes.favorable_spellings) if outcomes else 0
    holdout.check_sides(
        settings, outcomes, train=profile.train.rows, favorable=favorable, held_out=profile.held_out.rows
    )
    # After an error, the other checks go on without the label's meaning.
    return outcomes or Outcomes(label, favorable=[], unfavorable=list(values), values=values)


def _features(found: _Profiled, settings: ModelSettings) -> tuple[list[Feature], list[str]]:
    """Those that are learnt, and the names of those that are left out for being dates."""
    chosen = found.chosen
    learnt = learn_features(FeatureReader(chosen.rows), found.profile, chosen.rules)
    for name in learnt.dates:
        if name in chosen.roles.asked:
            failures.report(checks.not_a_feature(name, "it holds dates"))
        else:
            log.warning(
                "Column '%s' holds dates, so it is no feature. Name it as --date-col, --derive a number from "
                "it, or give --exclude %s to leave it out in silence.",
                *(name, name),
            )
    if not learnt.features:
        raise InvalidInputError("No column is left to be a feature. Check --feature, --exclude and --keep.")
    if settings.champion and isinstance(champion := learnt.features[-1], Category):
        failures.report(f"--champion needs a score, but '{champion.name}' is no number. Name another column.")
    return learnt.features, learnt.dates


def _notes(
    chosen: ChosenColumns, learnt: list[Feature], dates: list[str], settings: ModelSettings
) -> list[ColumnNote]:
    df = chosen.loaded.rows
    ids, dated = (matching_names(name or "", df.columns) for name in (settings.id, settings.date_col))
    with_roles = [
        chosen.label,
        *chosen.attributes.columns,
        *filter(None, [chosen.weight, chosen.exposure]),
        *ids,
        *dated,
    ]
    return column_notes(
        df,
        learnt,
        chosen.roles.others | dict.fromkeys(dates, "holds dates"),
        with_roles=with_roles,
        dates=[*dates, *dated],
        readings=chosen.loaded.readings,
    )
