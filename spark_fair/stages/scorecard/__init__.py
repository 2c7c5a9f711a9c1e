"""What `FairScorecard` adds to the other estimators: its Params, its inputs, and a card made of a fit."""
