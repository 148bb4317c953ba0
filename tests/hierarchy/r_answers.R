# Writes r_answers.json: run `Rscript r_answers.R` in this folder.
library(cluster)
set.seed(1)
X <- round(matrix(rnorm(120), 40) + 3 * rep(0:1, 20), 4)
numbers <- function(x) paste0("[", paste(sprintf("%.15g", x), collapse = ", "), "]")
describe <- function(name, tree, coefficient) {
  tree <- as.hclust(tree)
  sprintf('"%s": {"coefficient": %.15g,\n"heights": %s,\n"five_clusters": %s}', name, coefficient,
          numbers(sort(tree$height)), numbers(cutree(tree, 5)))
}
parts <- sprintf('"X": %s', numbers(t(X)))
for (metric in c("euclidean", "manhattan")) {
  tree <- diana(X, metric = metric)
  parts <- c(parts, describe(metric, tree, tree$dc))
}
for (method in c("single", "average", "ward")) {
  tree <- agnes(X, method = method)
  parts <- c(parts, describe(method, tree, tree$ac))
}
writeLines(paste0("{", paste(parts, collapse = ",\n"), "}"), "r_answers.json")
