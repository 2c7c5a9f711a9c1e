"""Generated loan applications and their job settings, for the demo."""
