"""Kernel features, with which the linear fair classifiers draw non-linear boundaries.

    Pipeline(stages=[KernelFeatures(), FairLinearSVC(featuresCol="kernelFeatures", sensitiveCols=["sex"])])

Saved stages name the classes below, so they stay in this module.
"""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from pyspark.ml import Estimator, Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import SparseVector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from spark_fair.core.data.counts import mixed_widths
from spark_fair.core.data.passes import Request
from spark_fair.core.kernel import Kernel, Nystrom, Overview, default_gamma, overview_by_width, stacked
from spark_fair.core.settings import MAX_NEWTON_FEATURES
from spark_fair.engine.columns import check_outputs_are_new, column, require_spark_frame
from spark_fair.engine.persistence import Savable, SavedState
from spark_fair.engine.shipping import Portable
from spark_fair.engine.spark_data import SparkData
from spark_fair.engine.training_rows import (
    KERNEL_FEATURE,
    Source,
    check_vector_width,
    vector_fields,
    vector_metadata,
)
from spark_fair.errors import InvalidInputError
from spark_fair.models.shared import param_checks as check
from spark_fair.models.shared.declaration import NamedParams, param

MAX_LANDMARK_VALUES = 1 << 22
"""Non-zero values in all landmarks together, which every task and the saved model hold."""


class _KernelParams(NamedParams):
    inputCol, getInputCol, setInputCol = param(
        check.name, "the column of feature vectors", default="features", after_fit=True
    )
    outputCol, getOutputCol, setOutputCol = param(
        check.name,
        "the output column, with one feature for each landmark",
        default="kernelFeatures",
        after_fit=True,
    )
    handleInvalid, getHandleInvalid, setHandleInvalid = param(
        check.choice("error", "skip"),
        "null vectors, NaN or infinite values: error, or skip (left out at fit, null output at transform)",
        default="error",
        after_fit=True,
    )
    kernel, getKernel, setKernel = param(
        check.choice("rbf", "polynomial"), "rbf or polynomial", default="rbf"
    )
    gamma, getGamma, setGamma = param(
        check.number(0, open_below=True), "the kernel's scale; unset for 1 ÷ the total variance"
    )
    degree, getDegree, setDegree = param(
        check.whole(1, 20), "of the polynomial kernel, (gamma x·y + coef0)^degree", default=Kernel.degree
    )
    coef0, getCoef0, setCoef0 = param(
        check.number(0), "the polynomial kernel's constant", default=Kernel.coef0
    )
    numLandmarks, getNumLandmarks, setNumLandmarks = param(
        check.whole(1, MAX_NEWTON_FEATURES), "the most rows that each row is compared with", default=200
    )
    standardization, getStandardization, setStandardization = param(
        check.flag, "give each feature mean 0 and variance 1 before the kernel", default=True
    )
    seed, getSeed, setSeed = param(check.whole(-(2**63)), "seeds the choice of landmarks", default=0)

    def _check_columns(self, df: DataFrame) -> None:
        require_spark_frame(df, "KernelFeatures")
        vector_fields(df, self.getInputCol(), "inputCol")
        check_outputs_are_new(df, [self.getOutputCol()])


class KernelFeaturesModel(Model, _KernelParams, SavedState):
    """Fitted by `KernelFeatures`. The kernel's Params are a record: changing them changes nothing."""

    def __init__(self, state: dict[str, Any]) -> None:
        super().__init__()
        self._state = state
        means, deviations = np.array(state["means"]), np.array(state["deviations"])
        stored = state["landmarks"]
        self._landmarks = sparse.csr_matrix(
            (stored["values"], stored["indices"], stored["starts"]), (len(stored["starts"]) - 1, len(means))
        )
        kernel = Kernel(**state["kernel"])
        self._nystrom = Nystrom(kernel, self._landmarks, means, deviations, state["standardization"])
        if not np.isfinite(self._nystrom.inverse_root).all():
            raise InvalidInputError(
                "The kernel overflows on these features. Set standardization=True, or lower gamma or degree."
            )

    @property
    def numFeatures(self) -> int:
        """Of the input."""
        return self._nystrom.width

    @property
    def landmarks(self) -> list[SparseVector]:
        """The training rows that were chosen, one for each output feature."""
        return [SparseVector(self.numFeatures, row.indices, row.data) for row in self._landmarks]

    def __repr__(self) -> str:
        return (
            f"KernelFeaturesModel: uid={self.uid}, kernel={self._nystrom.kernel.kind}, "
            f"numFeatures={self.numFeatures}, landmarks={self._landmarks.shape[0]}"
        )

    def _transform(self, dataset: DataFrame) -> DataFrame:
        self._check_columns(dataset)
        name, width = self.getInputCol(), self.numFeatures
        check_vector_width(dataset, name, width)

        def failure(found: str) -> Column:
            return F.raise_error(f"spark_fair cannot transform column '{name}': a row has {found}")

        vector = F.unwrap_udt(column(name))
        size = F.when(vector["type"] == 1, F.size(vector["values"])).otherwise(vector["size"])
        # Spark calls a Python function on every row, whatever condition surrounds it, so bad rows go empty.
        features = _features_udf(self._nystrom)(
            F.coalesce(F.when(size == width, vector["indices"]), F.array().cast("array<int>")),
            F.coalesce(F.when(size == width, vector["values"]), F.array().cast("array<double>")),
        )
        invalid = failure(
            "a null vector, or a NaN, infinite or overflowing feature. Mend the row, or set "
            "handleInvalid='skip' for a null output."
        )
        # The NaN of a bad row may arrive as null. Neither passes this test.
        is_valid = vector.isNotNull() & (F.abs(features[0]) < float("inf"))
        output = (
            F.when(size != width, failure(f"a vector whose size is not the model's {width}. Mend the row."))
            .when(is_valid, array_to_vector(features))
            .otherwise(None if self.getHandleInvalid() == "skip" else invalid)
        )
        slots = [{"idx": i, "name": f"{KERNEL_FEATURE}{i}"} for i in range(self._landmarks.shape[0])]
        metadata = {"ml_attr": {"num_attrs": len(slots), "attrs": {"numeric": slots}}}
        return dataset.select("*", output.alias(self.getOutputCol(), metadata=metadata))


def _features_udf(nystrom: Nystrom) -> Any:
    def of_batch(indices: Any, values: Any) -> Any:
        import pandas as pd

        rows = stacked(nystrom.width, list(indices), list(values))
        return pd.Series(list(nystrom.features(rows)), dtype=object)

    portable = Portable(of_batch)
    pandas_udf: Any = F.pandas_udf
    return pandas_udf(lambda indices, values: portable(indices, values), "array<double>")


class KernelFeatures(Estimator[KernelFeaturesModel], _KernelParams, Savable):
    """Nyström features: a linear model on them is a kernel model with the landmarks as its basis.

    The landmarks are distinct training rows, drawn by a seeded hash of their values. Labels and weights play
    no part. The model holds those rows, so store it with the same care as the data.
    """

    def _fit(self, dataset: DataFrame) -> KernelFeaturesModel:
        self._check_columns(dataset)
        overview, standardize = self._overview(dataset), self.getStandardization()
        landmarks, kind = overview.landmarks, self.getOrDefault("kernel")
        if landmarks.nnz > MAX_LANDMARK_VALUES:
            raise InvalidInputError(
                f"{landmarks.shape[0]:,} landmarks hold {landmarks.nnz:,} values, and the limit is "
                f"{MAX_LANDMARK_VALUES:,}. Lower numLandmarks, or use fewer features."
            )
        gamma = self.getGamma() or default_gamma(overview.deviations, standardize)
        model = KernelFeaturesModel(
            {
                "kernel": asdict(Kernel(kind, gamma, self.getDegree(), self.getCoef0())),
                "standardization": standardize,
                "means": overview.means.tolist(),
                "deviations": overview.deviations.tolist(),
                "landmarks": {
                    "values": landmarks.data.tolist(),
                    "indices": landmarks.indices.tolist(),
                    "starts": landmarks.indptr.tolist(),
                },
            }
        )
        model._resetUid(self.uid)
        return self._copyValues(model)._set(gamma=gamma)

    def _overview(self, dataset: DataFrame) -> Overview:
        """One pass, by the classifiers' reader, which has to be given some label."""
        name, count = self.getInputCol(), self.getNumLandmarks()
        source = Source(name, f"{name} label", None, skip_invalid=self.getHandleInvalid() == "skip")
        rows = dataset.select(column(name), F.lit(0.0).alias(source.label))
        floats = min(count * (vector_metadata(dataset, name)[0] or 1000), MAX_LANDMARK_VALUES)
        with SparkData(rows, source, "KernelFeatures") as data:
            by_width = data.total(
                Request(partial(overview_by_width, count, self.getSeed()), "choosing landmarks", floats)
            )
        if not by_width or 0 in by_width:
            raise InvalidInputError(
                f"Column '{name}' has no rows with features to fit on. Check the input and its filters."
            )
        if len(by_width) > 1:
            raise mixed_widths(list(by_width))
        (overview,) = by_width.values()
        if not np.isfinite(overview.scatter).all():
            raise InvalidInputError(f"Column '{name}' has values too large to square. Scale them down.")
        return overview
