"""Stored models: the model folder, and migrations from its earlier formats."""
