"""What the jobs do: settings, reading tables, feature preparation, model store, gate and command line."""
