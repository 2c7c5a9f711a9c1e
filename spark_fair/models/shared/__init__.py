"""What the estimators share: Params, fitting, the model and its summary."""
