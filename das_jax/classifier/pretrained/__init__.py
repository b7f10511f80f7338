"""The pretrained term: a frozen encoder under a linear head, and the choice whether to use it."""
