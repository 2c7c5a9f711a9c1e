"""The mathematics of an audit of amounts."""
