"""Writing a report."""

from spark_fair.audit import Audit
from spark_fair.batch.io.files import Location


def write_report(report: Audit, folder: Location) -> None:
    pages = {"report.json": report.to_json(), "report.html": report.to_html()}
    for name, text in pages.items():
        (folder / name).write_text(text)
