"""A model in service, in NumPy: its training rows, its profile, and its periods as `monitor` counts them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from spark_fair.batch.columns.encodings import MISSING, UNSEEN, Category, Number
from spark_fair.batch.monitoring.drift_alerts import Observed
from spark_fair.batch.monitoring.profile import TrainingProfile
from spark_fair.batch.monitoring.review import ALL_PERIODS, Baseline, PeriodCounts, review
from spark_fair.batch.settings.jobs import AlertSettings
from spark_fair.batch.store.scorer import DECISION, SCORE
from spark_fair.core.fairness.ratios import GroupCounts, GroupRatios

NUMBERS = ("income", "gains", "late", "history")
TOWNS = 1 / np.arange(1, 201) ** 1.3
COMPARISON = ("group", None)


@dataclass(frozen=True)
class Population:
    """The first group is selected at 60%, and each other at `ratio` times that."""

    shares: tuple[float, ...] = (0.5, 0.5)
    ratio: float = 0.9

    def draw(self, random, rows):
        group = np.repeat(np.arange(len(self.shares)), np.round(np.array(self.shares) * rows).astype(int))
        rows = len(group)
        margin = random.normal(ndtri(np.where(group == 0, 0.6, 0.6 * self.ratio)))
        return {
            "group": group,
            DECISION: (margin > 0).astype(int),
            SCORE: expit(margin),
            "income": np.exp(4 + margin / 3 + random.normal(0, 0.4, rows)).round(),
            "gains": random.lognormal(8, 2, rows) * (random.random(rows) < 0.08),
            "late": random.poisson(0.5, rows).astype(float),
            "history": np.where(random.random(rows) < 0.2, np.nan, random.gamma(3, 4, rows)),
            "town": random.choice(len(TOWNS), rows, p=TOWNS / TOWNS.sum()),
        }


def group_counts(rows):
    sizes = np.bincount(rows["group"])
    return GroupCounts.unweighted(
        map(str, range(len(sizes))), sizes, np.bincount(rows["group"], rows[DECISION])
    )


class Service:
    def __init__(self, training):
        self.towns = np.unique(training["town"])
        levels = list(map(str, self.towns))
        town = Category("town", levels, {level: slot for slot, level in enumerate(levels)}, False, 0.0)
        features = [*(Number(name, 0.0, 0.0) for name in NUMBERS), town]
        profile = TrainingProfile.of_sample(features, pd.DataFrame(training).astype({"town": str}))
        self.baseline = Baseline(profile, {COMPARISON: group_counts(training)}, [COMPARISON])

    def count(self, label, rows):
        profile, size = self.baseline.profile, len(rows["group"])
        if not size:
            return PeriodCounts(label, 0)
        slots = np.where(np.isin(rows["town"], self.towns), np.searchsorted(self.towns, rows["town"]), UNSEEN)
        codes = {
            **{name: profile.inputs[name].bins.codes(rows[name]) for name in NUMBERS},
            "town": Counter(np.where(rows["town"] < 0, MISSING, slots).tolist()),
            SCORE: profile.score.bins.codes(rows[SCORE]),
            DECISION: Counter(rows[DECISION].tolist()),
        }
        ratios = GroupRatios(group_counts(rows), held_in_training=self.baseline.groups[COMPARISON].names)
        return PeriodCounts(
            label, size, size, observed=Observed.of(codes, profile), ratios={COMPARISON: ratios}
        )

    def monitor(self, periods, **limits):
        counts = [self.count(str(number), rows) for number, rows in enumerate(periods, start=1)]
        if len(periods) > 1:
            together = {name: np.concatenate([rows[name] for rows in periods]) for name in periods[0]}
            counts.append(self.count(ALL_PERIODS, together))
        return review(counts, self.baseline, AlertSettings(**limits))


def simulate(seed, population, trained, rows, ratios):
    """The alerts of one run, on a period of `rows` for each of `ratios`."""
    random = np.random.default_rng(seed)
    service = Service(population.draw(random, trained))
    return service.monitor(
        [Population(population.shares, ratio).draw(random, rows) for ratio in ratios]
    ).alerts
