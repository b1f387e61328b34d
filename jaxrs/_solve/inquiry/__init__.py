"""What a user may ask of a state once it has been found: its errors, and why it is flagged."""
