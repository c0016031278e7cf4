"""Learners, and the frozen models that they fit."""
