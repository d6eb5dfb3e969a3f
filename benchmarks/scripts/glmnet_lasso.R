# glmnet's lasso, for `outside.py`: Rscript glmnet_lasso.R FAMILY

suppressMessages({library(glmnet); library(doParallel)})
family <- commandArgs(TRUE)[1]
numbers <- function(file) readBin(file, "double", file.size(file) / 8)
y <- numbers("y.bin")
X <- matrix(numbers("X.bin"), length(y))
alphas <- numbers("alphas.bin")
folds <- numbers("folds.bin")

fit <- function(X, y, folds, tolerance, threads) {
  control <- list(thresh = tolerance)
  if (!length(folds)) {
    model <- glmnet(X, y, family, lambda = alphas, standardize = FALSE, control = control)
    return(c(alphas, as.numeric(coef(model))))
  }
  model <- cv.glmnet(X, y, family = family, lambda = alphas, foldid = folds + 1,
                     standardize = FALSE, control = control, parallel = threads > 1)
  c(model$lambda.min, as.numeric(coef(model, s = "lambda.min")))
}

invisible(fit(X[1:200, 1:5], y[1:200], head(folds, 200), 1e-4, 1))  # R loads code on first use.
cat("ready\n")
requests <- file("stdin", "r")
while (length(request <- scan(requests, nlines = 1, quiet = TRUE))) {
  registerDoParallel(cores = request[2])
  spent <- system.time(found <- fit(X, y, folds, request[1], request[2]))
  cat(sprintf("%.17g", c(spent[["elapsed"]], sum(spent[-3]), found)), "\n")
}
