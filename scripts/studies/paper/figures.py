"""The figures. Every series has its own marker as well as its own colour."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession

from spark_fair.classification import FairLogisticRegression
from spark_fair.report.charts import COLORS
from spark_fair.tradeoff import tradeoff
from spark_fair.tradeoff.panels import MARKERS

from .experiments import SENSITIVE

TITLES = {"logistic": "Logistic regression", "hinge": "Hinge loss", "svm": "Linear SVM"}
_METHODS = (
    "constrained",
    "constrained, weighted",
    "random",
    "ad-hoc, at random",
    "ad-hoc, by score",
    "ratio goal",
)


def save(figure: Figure, file: Path) -> None:
    """As a PNG with a palette, which is a third of the size."""
    drawn = io.BytesIO()
    figure.savefig(drawn, dpi=100)
    Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        file, optimize=True
    )


def two_dimensions(spark: SparkSession) -> Figure:
    """Like the paper's figure 1: both features predict the label, and one also tells the groups apart."""
    random, count = np.random.default_rng(0), 4000
    in_b = random.random(count) < 0.5
    x = random.normal(size=(count, 2)) + np.outer(np.where(in_b, -1.0, 1.0), [1.0, 0.0])
    positive = x @ [1.2, 2.4] + random.logistic(size=count) > 0
    rows = [
        (Vectors.dense(row), float(y), "B" if b else "A") for row, y, b in zip(x, positive, in_b, strict=True)
    ]
    frame = spark.createDataFrame(rows, ["features", "label", "group"])
    path = tradeoff(FairLogisticRegression(sensitiveCols=["group"], regParam=0), frame, factors=[1, 0])

    figure = Figure(figsize=(10, 5), layout="constrained")
    titles, drawn = ("(a) Unconstrained", "(b) Zero covariance"), np.arange(count) < 400
    for index, axes in enumerate(figure.subplots(1, 2, sharey=True)):
        for group, members, color in (("A", ~in_b, COLORS[0]), ("B", in_b, COLORS[4])):
            for name, labelled, marker in (("positive", positive, "x"), ("negative", ~positive, ".")):
                points = x[members & labelled & drawn].T
                axes.plot(*points, marker, color=color, markersize=6, label=f"group {group}, {name}")
        model, point, across = path.models[index], path.table.loc[index], np.array([-4.5, 4.5])
        boundary = -(model.intercept + model.coefficients[0] * across) / model.coefficients[1]
        axes.plot(across, boundary, "k", label="boundary (positive above)")
        selected = f"selects {point['train_rate[group=A]']:.0%} of A, {point['train_rate[group=B]']:.0%} of B"
        axes.set_title(f"{titles[index]}\naccuracy {point.train_accuracy:.0%}; {selected}")
        axes.set(xlim=across, ylim=(-3.5, 3.5), xlabel="Feature 1", ylabel="" if index else "Feature 2")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def along_factors(results: pd.DataFrame, classifier: str) -> Figure:
    """Like the paper's figures 2 to 4: a row for each choice of attributes; group rates, then accuracy."""
    figure = Figure(figsize=(11, 10.5), layout="constrained")
    shown = results[(results.classifier == classifier) & (results.rows != "train") & results.factor.notna()]
    figure.suptitle(f"{TITLES[classifier]} on Adult, {shown.rows.iloc[0]} rows", fontweight="bold")
    rates = [column for column in results if column.startswith("rate[")]
    grid = figure.subplots(3, 3)
    for (plain, weighted, accuracy), (sensitive, attributes) in zip(grid, SENSITIVE.items(), strict=True):
        rows, by = shown[shown.sensitive == sensitive], f"{' and '.join(attributes).capitalize()}"
        weighted.sharey(plain)
        for axes, method in ((plain, "constrained"), (weighted, "constrained, weighted")):
            points = rows[rows.method == method]
            for style, column in enumerate(rates):
                attribute, group = column.removeprefix("rate[").removesuffix("]").split("=")
                if attribute in attributes:
                    _line(axes, points.factor, points[column], style, group)
            axes.plot(points.factor, 100 * points.positive_share, "--", color="0.45", label="everyone")
            axes.set(title=f"{by}: {method}", ylabel="Predicted positive (%)")
        plain.set_ylim(bottom=0)
        _methods(accuracy, rows, "factor")
        accuracy.set_title(f"{by}: accuracy")
    for axes in grid.flat:
        axes.set(xlabel="Covariance factor", xlim=(1.04, -0.04))
    groups, methods = grid[2, 0].get_legend_handles_labels(), grid[0, 2].get_legend_handles_labels()
    figure.legend(*groups, loc="outside lower left", ncols=4, title="Groups", frameon=False)
    figure.legend(*methods, loc="outside lower right", ncols=2, title="Methods", frameon=False)
    return figure


def at_equal_fairness(results: pd.DataFrame) -> Figure:
    """Accuracy against the ratio of real decisions, which means the same for every method."""
    shown = results[(results.sensitive == "sex") & (results.rows != "train")]
    names = list(dict.fromkeys(shown.classifier))
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    (row,) = figure.subplots(1, len(names), sharey=True, squeeze=False)
    for axes, name in zip(row, names, strict=True):
        _methods(axes, shown[shown.classifier == name], "sex_ratio")
        axes.set(title=TITLES[name], xlabel=f"Impact ratio by sex, {shown.rows.iloc[0]} rows", ylim=(78, 86))
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    return figure


def _methods(axes: Axes, rows: pd.DataFrame, x: str) -> None:
    for style, method in enumerate(_METHODS):
        points = rows[rows.method == method]
        if len(points):
            _line(axes, points[x], points.accuracy, style, method)
    axes.set_ylabel("Accuracy (%)")


def _line(axes: Axes, x: pd.Series, shares: pd.Series, style: int, name: str) -> None:
    axes.plot(x, 100 * shares, color=COLORS[style], marker=MARKERS[style], markersize=4.5, label=name)
    axes.grid(visible=True, color="0.9")
