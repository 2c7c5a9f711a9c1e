"""The manual's Python examples run, and its links lead somewhere."""

import json
import re

import pytest

from scripts.write_reference import rewritten
from tests.shared_data import ROOT

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def examples(name):
    return re.findall(r"^```python\n(.*?)^```", PAGES[name].read_text(), re.DOTALL | re.MULTILINE)


# Programs written against a release keep working, so each release's examples stay as they were.
RELEASED = {
    f"{file.parent.name}/{name}": blocks
    for file in sorted((ROOT / "tests" / "fixtures").glob("*/examples.json"))
    for name, blocks in json.loads(file.read_text()).items()
}
# The walkthroughs have tests of their own, among the deployment tests.
EXAMPLES = {
    name: examples(name) for name in PAGES if examples(name) and name not in ("lending.md", "insurers.md")
}
EXAMPLES |= {name: blocks for name, blocks in RELEASED.items() if blocks not in EXAMPLES.values()}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::spark_fair.errors.SparkFairWarning")
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in RELEASED)) for name in EXAMPLES]
)
def test_a_pages_examples_run_in_order(spark, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"spark": spark}
    for example in EXAMPLES[name]:
        exec(compile(example, name, "exec"), names)
    assert any(type(value).__module__.startswith("spark_fair") for value in names.values())


@pytest.mark.parametrize("name", PAGES)
def test_a_pages_links_lead_to_files_and_headings(name):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[name].read_text()):
        file = PAGES[name].parent / (target or name)
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_reference_has_the_params_as_they_are_declared():
    text = PAGES["reference.md"].read_text()
    assert "| `regParam` |" in text
    assert text == rewritten(text), "run python scripts/write_reference.py"
