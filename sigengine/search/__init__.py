"""Exact search for the majority-vote panel with the best Youden index."""
