"""The attention network as a term of the score."""
