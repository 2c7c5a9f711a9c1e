"""Invented loan applications with a built-in bias. No row is a real person.

No rule here looks at sex or ethnicity to decide. The bias comes in as it does in life: through income,
part-time work, credit history and home ownership, which differ by group and which lenders lean on.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

APPROVAL_RATE = 0.6

_PURPOSES = {
    "car": 0.3,
    "debt consolidation": 0.28,
    "home improvement": 0.22,
    "education": 0.1,
    "business": 0.1,
}


def loan_applications(rows: int, seed: int) -> pd.DataFrame:
    """Applications with the lender's `past_decision`, and the `outcome` that a credit bureau later saw."""
    random = np.random.default_rng(seed)
    is_female = random.random(rows) < 0.46
    is_minority = random.random(rows) < 0.3
    age = np.clip(21 + random.gamma(3.2, 6.0, rows), 21, 75)
    prudence = random.normal(size=rows)  # never observed

    is_part_time = random.random(rows) < np.where(is_female, 0.36, 0.07)
    employment = np.where(
        is_part_time, "part-time", random.choice(["full-time", "self-employed"], rows, p=[0.86, 0.14])
    )
    pay_gap = 0.2 * is_female + 0.27 * is_minority + 0.45 * is_part_time
    income = np.exp(11.0 + 0.008 * (age - 40) - pay_gap + random.normal(0, 0.36, rows))
    history = (age - 18) * random.beta(5 - 2.2 * is_minority - 0.7 * is_female, 3)
    owns_home = random.random(rows) < expit(0.06 * (age - 40) + 0.3 - 1.1 * is_minority)
    housing = np.where(owns_home, "own", random.choice(["rent", "with family"], rows, p=[0.85, 0.15]))
    amount = np.exp(9.3 + random.normal(0, 0.55, rows))
    debt_ratio = expit(-0.9 - 0.4 * prudence + random.normal(0, 0.5, rows))
    late_payments = random.poisson(np.exp(-0.7 - 0.7 * prudence))
    purpose = random.choice(list(_PURPOSES), rows, p=list(_PURPOSES.values()))

    means = np.log(income / 45_000) + 0.025 * (history - 12) + 0.35 * owns_home - 0.3 * is_part_time
    conduct = -6.0 * (debt_ratio - 0.3) - 0.6 * late_payments - 0.6 * np.log(amount / 11_000)
    repays = random.random(rows) < expit(
        1.0 + 1.9 * means + conduct + 0.5 * prudence - 0.4 * (purpose == "business")
    )
    past_score = 2.6 * means + conduct + random.normal(0, 0.7, rows)

    return pd.DataFrame(
        {
            "application_id": [f"L{seed}-{number:07d}" for number in range(rows)],
            "applied_on": np.datetime64("2025-01-01") + np.sort(random.integers(0, 365, rows)),
            "sex": np.where(is_female, "female", "male"),
            "ethnicity": np.where(is_minority, "minority", "majority"),
            "income": income.round(-2).astype(int),
            "employment": employment,
            "housing": housing,
            "credit_history_years": np.where(random.random(rows) < 0.03, np.nan, history.round(1)),
            "debt_to_income": debt_ratio.round(2),
            "late_payments": late_payments,
            "amount": amount.round(-2).astype(int),
            "purpose": purpose,
            "past_decision": np.where(
                past_score > np.quantile(past_score, 1 - APPROVAL_RATE), "approved", "declined"
            ),
            "outcome": np.where(repays, "repaid", "defaulted"),
        }
    )
