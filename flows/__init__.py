"""The pipeline and the ways to start it: Python, the command line and Prefect."""
