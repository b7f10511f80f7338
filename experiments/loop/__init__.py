"""How well `review` and `compare` work, beside their peers."""
