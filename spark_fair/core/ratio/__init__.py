"""The search for a model whose decisions meet the impact ratio."""
