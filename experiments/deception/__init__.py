"""The runs of "Learning to Deceive with Attention-Based Explanations"."""
