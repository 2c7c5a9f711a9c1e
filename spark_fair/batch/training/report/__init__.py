"""A version's report, made from its manifest and the audit of its held-out rows. Needs no Spark session."""

from spark_fair.audit import Audit
from spark_fair.batch.training.report import baselines, goal, model, opening, scores
from spark_fair.batch.training.report.figures import Manifest


def version_report(audit: Audit, manifest: Manifest, previous: Manifest | None) -> Audit:
    """The audit, led by the gate's verdict and the model. `previous` is the version that drift is from."""
    sections = [
        opening.gate_section(manifest),
        baselines.in_service_section(audit, manifest),
        opening.warnings_section(manifest),
        baselines.champion_section(audit, manifest),
        goal.new_people_section(audit, manifest),
        goal.section(manifest),
        scores.shares_section(audit, manifest),
        goal.training_section(audit, manifest),
        scores.calibration_section(audit, manifest),
        *(model.sections(manifest) if manifest.get("card") else [model.section(manifest)]),
        baselines.drift_section(audit, manifest, previous),
        opening.columns_section(manifest),
    ]
    return audit.with_top(opening.top(audit, manifest)).with_sections(*filter(None, sections))
