"""All file input and output: readers, the cohort store, result versions and model files."""
