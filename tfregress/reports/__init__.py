"""What a user reads: text for the terminal, and figures."""
