"""Finding a scorecard's bins from mergeable summaries of its columns, and coding rows by them."""
