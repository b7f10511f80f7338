"""The linear n-gram term of the score."""
