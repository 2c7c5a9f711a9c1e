"""What `train` and `tradeoff` do for a model of prices, where a classifier's checks and pages do not fit."""
