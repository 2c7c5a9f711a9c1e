"""Which columns may be features."""

from pyspark.sql import DataFrame

from spark_fair.batch.dataset.expressions import sources_of
from spark_fair.batch.dataset.restricted import MATCHED
from spark_fair.batch.io.spelling import find_column
from spark_fair.batch.settings.classifier import ClassifierSettings
from spark_fair.batch.settings.groups import TrainingDataSettings
from spark_fair.errors import InvalidInputError


def choose_features(
    df: DataFrame, settings: ClassifierSettings, label: str, sensitive: list[str], restricted: list[str]
) -> list[str]:
    """Those of `--feature`, or else every column that has no other role; and last any champion's score."""
    barred = _barred(df, settings, label, sensitive, restricted)
    excluded = {find_column(df, name, "--exclude") for name in settings.exclude}
    # `score` adds the time of its run beside the version, and its output may come back as training rows.
    excluded |= {
        name.removesuffix("model_version") + "scored_at"
        for name in df.columns
        if name.endswith("model_version")
    }
    asked = list(dict.fromkeys(find_column(df, name, "--feature") for name in settings.feature))
    champion = [find_column(df, settings.champion, "--champion")] if settings.champion else []
    for name, flag in (dict.fromkeys(asked, "--feature") | dict.fromkeys(champion, "--champion")).items():
        if name in barred:
            raise InvalidInputError(f"{flag} '{name}' cannot be a feature: it {barred[name]}. Drop the flag.")
    # A score derived from one column, such as a risk that it reverses, is that column over again.
    behind = sources_of(champion, settings.derive, df) - set(champion)
    excluded |= {*champion, *(behind - set(asked) if len(behind) == 1 else ())}
    features = [name for name in asked or df.columns if name not in {*barred, *excluded, MATCHED}]
    if not features:
        raise InvalidInputError("No column is left to be a feature. Check --feature and --exclude.")
    return [*features, *champion]


def _barred(
    df: DataFrame, settings: TrainingDataSettings, label: str, sensitive: list[str], restricted: list[str]
) -> dict[str, str]:
    """The columns that are never features, each with the reason."""

    def sources(names: list[str]) -> set[str]:
        return sources_of(names, settings.derive, df)

    if label in sensitive:
        raise InvalidInputError(f"'{label}' is both the label and a sensitive attribute. Name two columns.")
    barred = {
        **dict.fromkeys(restricted, "comes from --sensitive-input"),
        **dict.fromkeys(sources(sensitive), "is what a sensitive attribute is derived from"),
        **dict.fromkeys(sources([label]), "is what the label is derived from"),
        **dict.fromkeys(sensitive, "is a sensitive attribute"),
        label: "is the label",
    }
    for name in settings.derive:
        if name not in barred and (tainted := sources([name]) & set(barred)):
            barred[name] = f"is derived from '{min(tainted)}', which {barred[min(tainted)]}"
    for flag, given in [
        ("--id", settings.id),
        ("--date-col", settings.date_col),
        ("--weight", settings.weight),
    ]:
        if given:
            barred[find_column(df, given, flag)] = f"is the {flag}"
    return barred
