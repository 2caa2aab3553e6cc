# REML for y = fixed b + the lines' genetic values + e, with Var(e) = residual / weights.
# `kernels` are matrices among the lines, or descriptions of kernels of X's `rows`.
# With `variances`, nothing is estimated: the model is solved at those values.
mixed <- function(kernels, X, rows, y, fixed, line, weights, variances = NULL) {
  start <- Sys.time()
  if (!is.null(X)) kernels <- lapply(kernels, marker_kernel, X, rows)
  spreads <- vapply(kernels, function(K) mean(diag(K)) - mean(K), 0)
  if (!all(spreads > 0)) stop("a kernel is the same for every pair of lines")
  root <- sqrt(weights)
  fixed <- fixed * root
  plain <- stats::lm.fit(fixed, y * root) # taken out, or a large mean would cost precision
  y <- plain$residuals
  parts <- lapply(kernels, function(K) K[line, line] * outer(root, root))
  fit <- if (is.null(variances)) estimated(parts, spreads * mean(weights), y, fixed)
  seconds <- since(start)

  if (is.null(variances)) variances <- fit$variances
  parts <- c(parts, list(diag(length(y))))
  solved <- solved_at(variances, parts, y, fixed)
  if (is.null(fit)) fit <- solved
  G <- weighted_sum(kernels, variances[seq_along(kernels)])
  to_records <- G[line, , drop = FALSE] * root
  working <- vapply(parts, function(K) drop(K %*% fit$Py), y)
  structure(seconds = seconds, list(
    variances = variances,
    spreads = spreads,
    coefficients = fit$coefficients + plain$coefficients,
    dual = drop(rowsum(fit$Py * root, line)), # of the lines that have records
    genetic = drop(crossprod(to_records, fit$Py)),
    se = sqrt(pmax(diag(G) - colSums(to_records * (solved$P %*% to_records)), 0)),
    information = crossprod(working, solved$P %*% working) / 2,
    log_likelihood = solved$log_likelihood
  ))
}

# Both packages have absolute tolerances, so they get the trait and the kernels in set units.
estimated <- function(parts, sizes, y, fixed) {
  unit <- stats::sd(y)
  y <- y / unit
  if (length(parts) == 1) {
    sizes <- sizes / 1000
    fit <- rrBLUP::mixed.solve(y, K = parts[[1]] / sizes, X = fixed, return.Hinv = TRUE)
    variances <- c(fit$Vu / sizes, fit$Ve)
    coefficients <- as.vector(fit$beta)
    Py <- drop(fit$Hinv %*% (y - fixed %*% coefficients)) / fit$Vu
  } else {
    fit <- gaston::lmm.aireml(
      y, fixed, Map(`/`, parts, sizes), max_iter = 200L, eps = 1e-6, verbose = FALSE
    )
    variances <- c(fit$tau / sizes, fit$sigma2)
    coefficients <- fit$BLUP_beta
    Py <- fit$Py
  }
  if (anyNA(c(variances, Py))) stop("REML did not converge")
  list(variances = variances * unit^2, coefficients = coefficients * unit, Py = Py / unit)
}

# The textbook solution at given variances, and its restricted log-likelihood.
solved_at <- function(variances, parts, y, fixed) {
  factor <- chol(weighted_sum(parts, variances))
  inverse <- chol2inv(factor)
  W <- inverse %*% fixed
  gram <- crossprod(fixed, W)
  estimator <- chol2inv(chol(gram)) %*% t(W)
  P <- inverse - W %*% estimator
  Py <- drop(P %*% y)
  deviance <- 2 * sum(log(diag(factor))) + determinant(gram)$modulus[1] + sum(y * Py)
  list(P = P, Py = Py, coefficients = drop(estimator %*% y), log_likelihood = -deviance / 2)
}

weighted_sum <- function(matrices, weights) Reduce(`+`, Map(`*`, matrices, weights))
