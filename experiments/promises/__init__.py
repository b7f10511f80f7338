"""Checks of what a run reports and promises, on rows that it never had."""
