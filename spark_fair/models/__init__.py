"""The stages behind the public modules: what all share, and what is particular to each kind."""
