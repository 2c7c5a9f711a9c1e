"""A model's input columns: their profile, their encodings, and whether each is fit to be a feature."""
