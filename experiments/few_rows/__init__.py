"""The pretrained term: its learning curve, its speed and its highlights."""
