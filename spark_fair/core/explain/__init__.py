"""What a gap between groups is made of: drivers by least squares, and odds by logistic regression."""
