# REML for y = fixed b + the lines' genetic values + factors + e, with Var(e) = residual / weights.
# `kernels` are matrices among the lines, or descriptions of kernels of X. Each of `factors` gives
# the records' levels. With `variances`, nothing is estimated: the model is solved at those values.
# If `penalised`, one kernel's likelihood is multiplied by 1 - h2 of a line's mean.
mixed <- function(kernels, X, y, fixed, line, weights, factors = list(), variances = NULL,
                  penalised = FALSE) {
  start <- Sys.time()
  if (!is.null(X)) kernels <- lapply(kernels, marker_kernel, X)
  kernel_variances <- c(vapply(kernels, function(K) mean(diag(K)) - mean(K), 0), rep(1, length(factors)))
  if (!all(kernel_variances > 0)) stop("a kernel is the same for every pair of lines")
  root <- sqrt(weights)
  fixed <- fixed * root
  plain <- stats::lm.fit(fixed, y * root) # taken out, or a large mean would cost precision
  y <- plain$residuals
  parts <- c(lapply(kernels, function(K) K[line, line]), lapply(factors, function(f) outer(f, f, "==")))
  parts <- lapply(parts, `*`, outer(root, root))
  alone <- penalised && length(parts) == 1
  ratio <- if (alone) penalised_ratio(parts[[1]], y, fixed, kernel_variances / mean(1 / weights))
  fit <- if (is.null(variances)) estimated(parts, kernel_variances * mean(weights), y, fixed, ratio)
  if (penalised && !alone && is.null(variances)) {
    of_lines <- vapply(factors, function(f) all(f == line), NA)
    error <- c(0, of_lines, mean(1 / rowsum(weights, line)))
    sizes <- c(kernel_variances, mean(1 / weights))
    variances <- penalised_variances(fit$variances, sizes, error, parts, y, fixed)
    fit <- NULL
  }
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
    kernel_variances = kernel_variances,
    coefficients = fit$coefficients + plain$coefficients,
    dual = drop(rowsum(fit$Py * root, line)), # of the lines that have records
    genetic = drop(crossprod(to_records, fit$Py)),
    se = sqrt(pmax(diag(G) - colSums(to_records * (solved$P %*% to_records)), 0)),
    information = crossprod(working, solved$P %*% working) / 2,
    log_likelihood = solved$log_likelihood
  ))
}

# Both packages have absolute tolerances, so they get the trait and the kernels in set units.
# A `ratio` fixes the residual variance over that of one kernel.
estimated <- function(parts, sizes, y, fixed, ratio = NULL) {
  unit <- stats::sd(y)
  y <- y / unit
  if (length(parts) == 1) {
    sizes <- sizes / 1000
    bounds <- if (is.null(ratio)) c(1e-9, 1e9) else ratio / sizes * c(1, 1 + 1e-9)
    fit <- rrBLUP::mixed.solve(
      y, K = parts[[1]] / sizes, X = fixed, bounds = bounds, return.Hinv = TRUE
    )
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

# The ratio that maximises the restricted likelihood x (1 - h2), where h2 is 1/2 at `even`.
penalised_ratio <- function(K, y, fixed, even) {
  contrasts <- function(A) qr.qty(qr(fixed), as.matrix(A))[-seq_len(ncol(fixed)), ]
  spectrum <- eigen(contrasts(t(contrasts(K))), symmetric = TRUE)
  squares <- crossprod(spectrum$vectors, contrasts(y))^2
  deviance <- function(t) {
    H <- pmax(spectrum$values, 0) + even * exp(t)
    sum(log(H)) + length(H) * log(sum(squares / H)) - 2 * stats::plogis(t, log.p = TRUE)
  }
  even * exp(stats::optimize(deviance, c(-21, 21), tol = 1e-8)$minimum)
}

# The same for several terms, from plain REML's. `error` is what each adds to a line mean's error.
penalised_variances <- function(start, sizes, error, parts, y, fixed) {
  parts <- c(parts, list(diag(length(y))))
  units <- sum(start * sizes) / sizes
  whole <- replace(error, 1, sizes[1])
  loss <- function(shares) {
    v <- shares * units
    -solved_at(v, parts, y, fixed)$log_likelihood - log(sum(error * v) / sum(whole * v))
  }
  slope <- function(shares) {
    v <- shares * units
    at <- solved_at(v, parts, y, fixed)
    score <- vapply(parts, function(K) sum(at$Py * (K %*% at$Py)) - sum(at$P * K), 0) / 2
    -(score + error / sum(error * v) - whole / sum(whole * v)) * units
  }
  shares <- pmax(start / units, 0.01)
  units * stats::optim(shares, loss, slope, method = "L-BFGS-B", lower = 1e-8,
                       control = list(factr = 1e3))$par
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

# Several traits, as one long y. Term t adds matrices[[t]][trait, trait] x its kernel at `levels[[t]]`.
# The terms beyond `kernels` have independent levels, and the last is the residual. If `free`, gaston
# estimates the matrices anew. It cannot keep them positive definite, so those given stay if it fails.
mixed_traits <- function(kernels, levels, matrices, y, fixed, trait, weights, free) {
  start <- Sys.time()
  root <- sqrt(weights)
  last <- length(levels)
  among <- lapply(seq_len(last), function(t) {
    at <- levels[[t]]
    K <- if (t <= length(kernels)) kernels[[t]][at, at] else outer(at, at, "==")
    if (t < last) K * outer(root, root) else K
  })
  y <- y * root
  fixed <- fixed * root
  found <- if (free) tryCatch(estimated_matrices(among, matrices, y, fixed, trait), error = function(e) NULL)
  if (!is.null(found)) matrices <- found
  seconds <- since(start)

  solved <- solved_at(1, list(Reduce(`+`, Map(function(M, K) M[trait, trait] * K, matrices, among))), y, fixed)
  each <- lapply(seq_len(max(trait)), function(k) {
    parts <- Map(function(K, M) list(own = diag(K) * M[k, k], cross = K[levels[[1]], ] * M[trait, k] * root),
                 kernels, matrices[seq_along(kernels)])
    cross <- Reduce(`+`, lapply(parts, `[[`, "cross"))
    errors <- Reduce(`+`, lapply(parts, `[[`, "own")) - colSums(cross * (solved$P %*% cross))
    cbind(crossprod(cross, solved$Py), sqrt(pmax(errors, 0)))
  })
  surplus <- tcrossprod(solved$Py) - solved$P
  slopes <- Map(function(K, M) rowsum(t(rowsum(surplus * K, trait)), trait) %*% M, among, matrices)
  structure(seconds = seconds, list(
    slopes = unlist(slopes), # of the log-likelihood, as a term's traits are scaled or mixed
    estimated = !is.null(found),
    matrices = unlist(matrices),
    genetic = vapply(each, function(both) both[, 1], each[[1]][, 1]),
    se = vapply(each, function(both) both[, 2], each[[1]][, 1])
  ))
}

# Each entry is a variance component of its own. gaston's residual is the first trait's.
estimated_matrices <- function(among, matrices, y, fixed, trait) {
  last <- length(among)
  entries <- do.call(rbind, lapply(seq_len(last), function(t) {
    cbind(t, which(lower.tri(matrices[[t]], diag = TRUE), arr.ind = TRUE))
  }))
  first <- which(entries[, 1] == last)[1]
  shifted <- entries[, 1] == last & entries[, 2] == entries[, 3]
  parts <- lapply(seq_len(nrow(entries))[-first], function(e) {
    pair <- outer(trait == entries[e, 2], trait == entries[e, 3])
    (pair | t(pair)) * among[[entries[e, 1]]]
  })
  # It starts well away from the matrices given.
  theta <- apply(entries, 1, function(e) matrices[[e[1]]][e[2], e[3]] * if (e[2] == e[3]) 1.1 else 0.8)
  fit <- gaston::lmm.aireml(y, fixed, parts, theta = c(theta[first], (theta - shifted * theta[first])[-first]),
                            constraint = FALSE, max_iter = 50L, eps = 1e-5, verbose = FALSE)
  theta <- append(fit$tau, 0, first - 1) + shifted * fit$sigma2
  for (e in seq_along(theta)) {
    matrices[[entries[e, 1]]][rbind(entries[e, 2:3], entries[e, 3:2])] <- theta[e]
  }
  lapply(matrices, chol)
  if (fit$norm_grad <= 1e-5) matrices
}
