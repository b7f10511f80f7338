"""Tests of an explanation, by changing texts and asking the model again. See docs/audit.md."""

HIGHLIGHTS = ("attention", "evidence")  # The rankings that `explain` gives, at no extra pass.
