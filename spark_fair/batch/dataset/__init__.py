"""The rows that a job works on: selection, attributes, outcomes and splits."""
