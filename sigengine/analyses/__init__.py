"""A study's analyses, each from cohorts to findings."""
