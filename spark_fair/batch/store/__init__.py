"""The model store: its versions, its history, and loading a version to decide with."""
