"""The one rule by which every part of the project turns counts by group into ratios and a verdict."""
