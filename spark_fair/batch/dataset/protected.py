"""Columns whose names say that they hold a protected attribute."""

import re

from spark_fair.batch.io.spelling import words_of

_PLACE = "(country|state|province|region|county|city|town|place)"
_ANYWHERE = {
    "race": "race|racial",
    "ethnicity": "ethnicity|ethnic|hispanic|latino",
    "sex": "sex|gender|male|female|pregnant|pregnancy|sexual orientation",
    "religion": "religion|religious",
    "national origin": "national origin|nationality|citizenship|native country|birthplace"
    f"|country of origin|{_PLACE} (of )?birth|birth {_PLACE}|(?<!senior )citizen|foreign worker",
    "marital status": "marital|maritalstatus|married|marriage|(family|familial) status",
    "disability": "disability|disabled|handicap",
    "veteran status": "veteran",
    "age": "dob|birth|birth(date|year|day)|senior citizen",
}
# An age is a person's unless the name says what else it is of.
_THINGS = (
    "account|acct|loan|credit|trade|tradeline|line|file|debt|card|policy|claim|contract|car|vehicle|veh|auto"
    "|property|home|house|housing|building|roof|collateral|asset|business|company|firm|device|email|domain"
)


def protected_attribute(name: str) -> str | None:
    """The attribute that a column of this name holds, if any."""
    words = " ".join(words_of(name))
    if re.search(r"\bage\b", words) and not re.search(
        rf"\b({_THINGS})s? age\b|\bage (of )?(\w+est )?({_THINGS})s?$", words
    ):
        return "age"
    return next((kind for kind, names in _ANYWHERE.items() if re.search(rf"\b({names})\b", words)), None)
