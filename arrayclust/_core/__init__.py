"""What every estimator shares: backends, input checks, rows, threads and pickles."""
