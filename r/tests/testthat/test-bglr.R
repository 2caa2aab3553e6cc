table <- data.frame(sex = rep(c("f", "m"), 30), cage = gl(4, 15), age = seq(-1, 1, length.out = 60))

test_that("a fit has BGLR's fields, names and shapes", {
  y[c(3, 9)] <- NA
  K <- tcrossprod(X) / 40
  fit <- short_bglr(y, ETA = list(list(K = K, model = "RKHS"), m = list(X = X, model = "BayesB")))
  expect_s3_class(fit, "BGLR")
  expect_identical(fit$y, y)
  expect_identical(fit$whichNa, c(3L, 9L))
  expect_named(fit$ETA, c("", "m"))
  expect_named(fit$ETA$m$b, colnames(X))
  expect_identical(c(fit$ETA[[1]]$Name, fit$ETA$m$Name), c("ETA_1", "ETA_m"))
  expect_equal(fit$yHat, fit$mu + fit$ETA[[1]]$u + drop(X %*% fit$ETA$m$b), tolerance = 1e-4)
  expect_equal(predict(fit, list(K[1:4, ], X[1:4, ])), predict(fit)[1:4], tolerance = 1e-4)
  expect_identical(residuals(fit), y - fitted(fit))
  expect_equal(summary(fit)$posterior["varE", "mean"], fit$varE)
  expect_output(print(summary(fit)), "ETA_m probIn")
  pdf(NULL)
  on.exit(dev.off())
  expect_identical(plot(fit, xlab = "Yield"), fit)
})

test_that("formulas and factors are their design matrices", {
  run <- function(...) short_bglr(y, ETA = list(list(..., model = "FIXED")), seed = 1)$ETA[[1]]$b
  expected <- run(X = model.matrix(~ sex + cage, table)[, -1])
  expect_named(expected, c("sexm", "cage2", "cage3", "cage4"))
  expect_identical(run(~ sex + cage, data = table), expected)
  expect_identical(with(table, run(~ sex + cage)), expected)
  expect_identical(run(X = table[1:2]), expected)
  expect_length(run(X = table$cage), 3)
  table$cage[7] <- NA
  expect_error(run(~cage, data = table), "row 7", class = "krmmpy_input_error")
})

test_that("flat priors give least squares", {
  fit <- short_bglr(y, ETA = list(list(~ sex + age, data = table, model = "FIXED")), nIter = 5000)
  ols <- coef(summary(lm(y ~ sex + age, table)))[-1, ]
  expect_lt(max(abs(fit$ETA[[1]]$b - ols[, 1]) / ols[, 2]), 0.2)
})

test_that("columns may repeat a name, and settings may be 1 x 1 matrices", {
  term <- list(X = cbind(X, X), model = "BRR", S0 = matrix(0.1))
  fit <- short_bglr(as.matrix(y), ETA = list(term), S0 = var(as.matrix(y)))
  expect_named(fit$ETA[[1]]$b, rep(colnames(X), 2))
  expect_equal(c(fit$S0, fit$ETA[[1]]$S0), c(var(y), 0.1))
  expect_identical(fit$y, y)
})

test_that("ordinal, censored and grouped responses fit", {
  grade <- cut(y, 3, c("low", "mid", "high"), ordered_result = TRUE)
  grade[1] <- NA
  fit <- short_bglr(grade, "ordinal", ETA = list(list(X = X, model = "BRR")))
  expect_identical(colnames(fit$probs), levels(grade))
  expect_identical(fit$whichNa, 1L)
  expect_error(residuals(fit), "latent")

  lower <- upper <- rep(NA, 60)
  lower[1:20] <- 30
  upper[1:20] <- Inf
  expect_gt(short_bglr(replace(y, 1:20, NA), a = lower, b = upper)$mu, 15)
  expect_named(short_bglr(y, groups = table$sex)$varE, c("f", "m"))
})

test_that("traces go to the working directory, and readBinMat reads the effects", {
  old <- setwd(new_folder())
  on.exit(setwd(old))
  short_bglr(y)
  expect_length(dir(), 0)
  for (mode in c("double", "single")) {
    term <- list(X = X, model = "BayesC", saveEffects = TRUE, storageMode = mode)
    fit <- BGLR(y, ETA = list(term), nIter = 200, burnIn = 50, verbose = FALSE)
    expect_equal(mean(scan("varE.dat", quiet = TRUE)[-(1:10)]), fit$varE)
    draws <- readBinMat("ETA_1_b.bin", storageMode = mode)
    expect_equal(colMeans(draws), unname(fit$ETA[[1]]$b), tolerance = 1e-5)
  }
  expect_error(readBinMat("ETA_1_b.bin"), "storageMode")
})

test_that("BLR is BGLR under its older names", {
  A <- diag(4) + 0.2
  cage <- as.integer(table$cage)
  prior <- list(varE = list(df = 3, S = 2), varU = list(df = 4, S = 1),
                lambda = list(type = "random", value = 5, shape = 0.5, rate = 0.01))
  old <- BLR(y, XL = X, GF = list(ID = cage, A = A), prior = prior, nIter = 200, burnIn = 50,
             thin = 5, saveAt = NULL, verbose = FALSE, seed = 1)
  terms <- list(list(X = X, model = "BL", lambda = 5, shape = 0.5, rate = 0.01),
                list(K = A[cage, cage], model = "RKHS", df0 = 4, S0 = 1))
  new <- short_bglr(y, ETA = terms, df0 = 3, S0 = 2, seed = 1)
  expect_identical(old$bL, new$ETA[[1]]$b)
  expect_identical(old$u, new$ETA[[2]]$u[c(1, 16, 31, 46)])
})

test_that("data(wheat) finds BGLR's data without attaching BGLR", {
  skip_if(system.file(package = "BGLR") == "")
  data(wheat, envir = environment())
  expect_identical(dim(wheat.X), c(599L, 1279L))
  expect_false("package:BGLR" %in% search())
})

test_that("BGLR's own helpers run, and loading BGLR leaves our methods in place", {
  skip_if(system.file(package = "BGLR") == "")
  fit <- short_bglr(y, ETA = list(list(X = X, model = "BRR")))
  B <- rbind(fit$ETA[[1]]$b, 0)
  variances <- getVariances(X, B, rep(1:2, 20), verbose = FALSE)
  expect_equal(variances[[1, "total"]], var(fit$yHat), tolerance = 1e-4)
  expect_length(predict(fit, X[1:2, ]), 2)
})
