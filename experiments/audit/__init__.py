"""Tests of the audit itself: its verdicts, its rankings beside others, and its speed."""
