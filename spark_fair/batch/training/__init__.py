"""From a dataset to a version: the pipeline, its held-out evaluation, the gate and the manifest."""
