test_that("a fit has KRMM's fields and solves the mixed model equations", {
  fixed <- cbind(1, rep(0:1, 30))
  fit <- Kernel_Ridge_MM(y, fixed, Matrix_covariates_train = X, method = "RR-BLUP")
  expect_named(fit, c("Matrix_covariates_train", "Beta_hat", "Sigma2K_hat", "Sigma2E_hat",
                      "Vect_alpha", "Gamma_hat", "method"))
  M <- scale(X, scale = FALSE)
  V <- tcrossprod(M) + diag(60) * fit$Sigma2E_hat / fit$Sigma2K_hat
  alpha <- solve(V, y - fixed %*% fit$Beta_hat)
  expect_equal(fit$Vect_alpha, unname(alpha))
  expect_equal(fit$Gamma_hat, crossprod(M, alpha))
  expected <- unname(fixed %*% fit$Beta_hat + M %*% fit$Gamma_hat)
  expect_equal(Predict_kernel_Ridge_MM(fit, X, fixed), expected)
  expect_equal(Predict_kernel_Ridge_MM(fit, X[2, ], fixed[2, ]), expected[2, , drop = FALSE])
  expect_output(print(fit), "Sigma2K_hat")
})

test_that("a linear model saved from KRMM, whose markers are centred, predicts the same", {
  fit <- Kernel_Ridge_MM(y, Matrix_covariates_train = X, method = "GBLUP")
  theirs <- unclass(fit)
  theirs$Matrix_covariates_train <- scale(X, scale = FALSE)
  expect_equal(Predict_kernel_Ridge_MM(theirs, X[1:3, ]), predict(fit, X[1:3, ]))
})

test_that("rows match by position, with a warning if their names suggest otherwise", {
  expect_warning(fit <- Kernel_Ridge_MM(rev(y), Matrix_covariates_train = X), "by position")
  plain <- Kernel_Ridge_MM(unname(rev(y)), Matrix_covariates_train = unname(X))
  expect_equal(fit$Vect_alpha, plain$Vect_alpha)
})

test_that("tuning returns a model that predicts", {
  tuned <- quietly(Tune_kernel_Ridge_MM(y, Matrix_covariates_train = X, rate_decay_grid = 1:2))
  expect_equal(tuned$optimal_h, which.min(tuned$expected_loss_grid))
  direct <- quietly(
    Kernel_Ridge_MM(y, Matrix_covariates_train = X, rate_decay_kernel = tuned$optimal_h)
  )
  expect_equal(Predict_kernel_Ridge_MM(tuned$tuned_model, X), predict(direct))
})

test_that("EM reaches the balanced one-way solution", {
  group <- gl(6, 10)
  values <- y + 2 * as.integer(group)
  squares <- anova(lm(values ~ group))[["Mean Sq"]]
  Z <- model.matrix(~ group - 1)
  fit <- EM_REML_MM(diag(6), values, rep(1, 60), Z, 2, 3, 1e-10, 1000, "FALSE")
  expect_equal(c(fit$Sigma2K_hat, fit$Sigma2E_hat), c(-diff(squares) / 10, squares[2]),
               tolerance = 1e-6)
})
