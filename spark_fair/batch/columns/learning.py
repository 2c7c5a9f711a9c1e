"""From a survey of the training rows to features, with every column checked."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from spark_fair.batch.columns import checks as checks
from spark_fair.batch.columns.encodings import UNSEEN, Category, Feature, Number
from spark_fair.batch.columns.reader import FeatureReader
from spark_fair.batch.columns.survey import Survey, SurveyPlan
from spark_fair.batch.io.dates import DATE_TYPES
from spark_fair.batch.io.readings import code_column
from spark_fair.batch.runtime import faults
from spark_fair.engine.arrow_survey import NumberSummary, TextSummary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FeatureRules:
    names: list[str]
    categorical: Collection[str]
    """Categories, whatever they look like."""
    trusted: Collection[str]
    """Numbers that are never taken for identifiers."""
    min_level_count: int
    max_levels: int
    why_text: Mapping[str, str | None] = field(default_factory=dict)
    exact: Collection[str] = ()
    """Categories whose spellings are not merged."""
    far_values: Mapping[str, Collection[float | None]] = field(default_factory=dict)
    """The numbers to look for codes in, each with the far values that are known to be none."""

    def plan(self, reader: FeatureReader) -> SurveyPlan:
        """Of the columns whose type a feature can have."""
        types = {name: reader.type_of(name) for name in self.names}
        usable = [name for name, kind in types.items() if isinstance(kind, checks.FEATURE_TYPES)]
        is_category = {
            name: name in self.categorical or isinstance(types[name], checks.CATEGORY_TYPES)
            for name in usable
        }
        return SurveyPlan(
            numbers=[name for name in usable if not is_category[name]],
            categories=[name for name in usable if is_category[name]],
            max_levels=self.max_levels,
        )


@dataclass(frozen=True)
class LearntFeatures:
    features: list[Feature]
    dates: list[str]
    """The columns that were left out for being dates."""


def learn_features(reader: FeatureReader, survey: Survey, rules: FeatureRules) -> LearntFeatures:
    features: list[Feature] = []
    dates = []
    for name in rules.names:
        kind, summary = reader.type_of(name), survey.train.columns.get(name)
        text = summary if isinstance(summary, TextSummary) and name not in rules.categorical else None
        number = summary if isinstance(summary, NumberSummary) and name not in rules.trusted else None
        if (
            isinstance(kind, DATE_TYPES)
            or (text and checks.holds_dates(text))
            or (number and checks.are_dates(number, survey.sample[name].to_numpy(float)))
        ):
            dates.append(name)
        elif summary is None:
            faults.report(checks.not_a_feature(name, f"it is {kind.simpleString()}"))
        else:
            if not summary.present:
                log.warning("The feature '%s' has no value in any training row.", name)
            elif survey.held_out.rows and not survey.held_out.columns[name].present:
                log.warning("The feature '%s' has no value in any held-out row.", name)
            is_sound = not text or checks.check_text(name, text, rules.why_text.get(name))
            features.append(
                _category(name, summary, survey, rules, is_sound)
                if isinstance(summary, TextSummary)
                else _number(name, summary, survey, rules)
            )
    return LearntFeatures(features, dates)


def _number(name: str, summary: NumberSummary, survey: Survey, rules: FeatureRules) -> Number:
    if name not in rules.trusted:
        checks.check_numbers(name, summary, survey.sample[name].to_numpy(float))
    if name in rules.far_values:
        checks.check_far_values(name, survey.sample[name].to_numpy(float), rules.far_values[name])
    codes = survey.train.columns.get(code_column(name))
    assert not isinstance(codes, NumberSummary)
    return Number.learnt(name, summary, codes, survey.train.rows)


def _category(
    name: str, summary: TextSummary, survey: Survey, rules: FeatureRules, is_sound: bool
) -> Category:
    limits = {"min_rows": rules.min_level_count, "max_levels": rules.max_levels}
    feature = Category.learnt(name, summary, survey.train.rows, **limits, is_exact=name in rules.exact)
    own = sum(
        rows for text, rows in summary.counts.items() if 0 <= feature.code_of(text) < len(feature.levels)
    )
    if is_sound and own < summary.present / 2:
        log.warning(
            "Most rows of the feature '%s' have a level too rare for a slot of its own. See "
            "--min-level-count and --max-levels.",
            name,
        )
    held_out = survey.held_out.columns[name]
    assert isinstance(held_out, TextSummary)
    unseen = {text: rows for text, rows in held_out.counts.items() if feature.code_of(text) == UNSEEN}
    if is_sound and unseen:
        rows = f"{sum(unseen.values()):,} of {survey.held_out.rows:,} held-out rows"
        log.warning("%s have a level of '%s' unseen in training, such as '%s'.", rows, name, min(unseen))
    return feature
