"""The mathematics, on NumPy and SciPy only. Executors run this package and nothing above it."""
