"""The model in service on recent rows: the training profile, the counts, the alerts and the report."""
