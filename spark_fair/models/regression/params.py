"""The regressors' own Params. Their names are file format."""

from spark_fair.models.binned.params import BinParams
from spark_fair.models.shared import param_checks as check
from spark_fair.models.shared.declaration import param
from spark_fair.models.shared.params import CommonParams, PenaltyParams, VectorParams

POWERS = {"gaussian": 0.0, "poisson": 1.0, "gamma": 2.0, "tweedie": 1.5}
DEFAULT_RATIO = 0.95


class RegressionParams(CommonParams):
    """Regressors"""

    family, getFamily, setFamily = param(
        check.choice(*POWERS),
        "gaussian; poisson for counts; gamma for positive amounts; tweedie for amounts that are often zero",
        default="gaussian",
    )
    link, getLink, setLink = param(
        check.choice("identity", "log"), "unless set, identity for the gaussian family and log for the others"
    )
    variancePower, getVariancePower, setVariancePower = param(
        check.number(0), "of the tweedie family: 0, or 1 and more; 1.5 unless set"
    )
    exposureCol, getExposureCol, setExposureCol = param(
        check.text,
        "the label is a total over this, and the prediction is for one unit of it",
        flag="exposure",
    )
    controlCols, getControlCols, setControlCols = param(
        check.names, "the accepted factors of maxAdjustedGap", default=[], flag="control"
    )
    maxAdjustedGap, getMaxAdjustedGap, setMaxAdjustedGap = param(
        check.number(0), "the widest gap in predictions between two groups, after controlCols"
    )


class GlmParams(RegressionParams, PenaltyParams, VectorParams):
    """`FairGeneralizedLinearRegression`"""

    offsetCol, getOffsetCol, setOffsetCol = param(
        check.text, "a column that is added to the margin, in fitting and in scoring", flag=False
    )
    regParam, getRegParam, setRegParam = param(check.number(0), "the strength of the penalty", default=0.0)


class RatingTableParams(RegressionParams, BinParams):
    """`FairRatingTable`"""

    regParam, getRegParam, setRegParam = param(
        check.number(0), "the strength of the penalty, which unless set follows the label's noise"
    )
