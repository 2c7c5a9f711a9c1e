"""What surrounds every job: its Spark session, log, secrets and result."""
