"""What only the search for a fairer model needs."""
