"""AutoCluster: tries each family of methods, and picks by evidence that all of them share."""
