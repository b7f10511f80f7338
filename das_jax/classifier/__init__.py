"""The classifier: a sum of terms, an output rule, and the `fit` that trains both."""
