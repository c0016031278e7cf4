"""One cross-validation, one permutation test and one external evaluation, for every learner."""
