"""What the jobs do: settings, tables, feature preparation, the model store and the gate."""
