"""The Adult data (Becker and Kohavi, UCI Machine Learning Repository): fetching it, and tables 1 and 2."""

import hashlib
import http.client
import urllib.request
from pathlib import Path

import pandas as pd
from pyspark.ml import Pipeline
from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_fair.errors import InvalidInputError

UCI_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/adult"
SHA256 = {
    "adult.data": "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
    "adult.test": "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
}
_MOST_BYTES = 8 << 20

_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education_num", "marital_status", "occupation"),
    *("relationship", "race", "sex", "capital_gain", "capital_loss", "hours_per_week", "native_country"),
    "income",
]
NUMBERS = ["age", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
CATEGORIES = ["workclass", "education", "marital_status", "occupation", "relationship", "native_country"]

PAPER_ROWS = 45_222
PAPER_PERCENTAGES = {
    ("all", "all"): 24.78,
    ("sex", "Male"): 31.25,
    ("sex", "Female"): 11.36,
    ("race", "Amer-Indian-Eskimo"): 12.18,
    ("race", "Asian-Pac-Islander"): 28.32,
    ("race", "White"): 26.24,
    ("race", "Black"): 12.63,
    ("race", "Other"): 12.75,
}
"""Of each group, those who earn over 50K, as the paper prints them."""


def download(folder: Path, url: str = UCI_URL) -> None:
    """Fetches each file that `folder` does not already hold whole."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, expected in SHA256.items():
        file, address = folder / name, f"{url.rstrip('/')}/{name}"
        if file.exists() and hashlib.sha256(file.read_bytes()).hexdigest() == expected:
            continue
        fix = "Put adult.data and adult.test in a folder, and pass it as --data."
        try:
            with urllib.request.urlopen(address, timeout=60) as response:
                content = response.read(_MOST_BYTES)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise InvalidInputError(f"Could not download {address}: {error}. {fix}") from None
        found = hashlib.sha256(content).hexdigest()
        if found != expected:
            raise InvalidInputError(f"{address} has the SHA-256 checksum {found}, not {expected}. {fix}")
        file.write_bytes(content)


def read(folder: Path) -> pd.DataFrame:
    """The complete rows of both files. `rows` is "train" or "test", as UCI splits them."""
    parts = [
        _read_file(folder / name).assign(rows=rows)
        for name, rows in zip(SHA256, ("train", "test"), strict=True)
    ]
    people = pd.concat(parts, ignore_index=True)
    return people.assign(label=people.income.str.startswith(">50K").astype(float), id=people.index)


def _read_file(file: Path) -> pd.DataFrame:
    fix = "--data needs UCI's adult.data and adult.test, as published."
    try:
        table = pd.read_csv(file, header=None, skipinitialspace=True, na_values="?", comment="|")
        table = table.set_axis(_COLUMNS, axis=1).dropna().astype(dict.fromkeys(NUMBERS, float))
    except (OSError, ValueError) as error:
        raise InvalidInputError(f"Could not read {file}: {str(error).strip()}. {fix}") from None
    if set(table.income.astype(str).str.rstrip(".")) != {"<=50K", ">50K"}:
        raise InvalidInputError(f"The last column of {file} must hold <=50K and >50K, and no more. {fix}")
    return table


def with_features(spark: SparkSession, people: pd.DataFrame) -> DataFrame:
    """Adds `features`: all but sex, race and the census weight, with the country as United States or not."""
    rows = spark.createDataFrame(people).coalesce(2)
    rows = rows.withColumn("native_country", (F.col("native_country") == "United-States").cast("string"))
    indexed, coded = ([f"{name}_{step}" for name in CATEGORIES] for step in ("index", "code"))
    stages = [
        StringIndexer(inputCols=CATEGORIES, outputCols=indexed, stringOrderType="alphabetAsc"),
        OneHotEncoder(inputCols=indexed, outputCols=coded, dropLast=False),
        VectorAssembler(inputCols=[*NUMBERS, *coded], outputCol="features"),
    ]
    prepared = Pipeline(stages=stages).fit(rows).transform(rows)  # type: ignore[arg-type]
    return prepared.select("id", "rows", "sex", "race", "label", "features").localCheckpoint()


def tables(rows: DataFrame) -> pd.DataFrame:
    """Tables 1 and 2 and the overall share, beside the paper's figures."""
    found = {}
    for attribute in ("all", "sex", "race"):
        groups = rows.withColumn("all", F.lit("all")).groupBy(attribute)
        for group, count, share in groups.agg(F.count("label"), F.avg("label")).collect():
            found[attribute, group] = (count, 100 * share)
    records = []
    for (attribute, group), printed in PAPER_PERCENTAGES.items():
        count, above = found.get((attribute, group), (0, float("nan")))
        records.append(
            {
                "attribute": attribute,
                "group": group,
                "count": count,
                "up_to_50k": round(100 - above, 2),
                "over_50k": round(above, 2),
                "paper_over_50k": printed,
                "matches": round(above, 2) == printed and (attribute != "all" or count == PAPER_ROWS),
            }
        )
    return pd.DataFrame(records)
