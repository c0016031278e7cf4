"""Gene-wise statistics. Each summarises blocks of features, then finalises over all of them."""
