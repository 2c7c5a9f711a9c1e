"""One module for each command. Each has `run(settings) -> Result`."""
