"""The self-contained HTML report, drawn from a result's manifest and tables alone."""
