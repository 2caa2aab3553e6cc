set.seed(1)
X <- matrix(2 * rbinom(6000, 1, 0.4), 60, dimnames = list(paste0("L", 1:60), paste0("m", 1:100)))
model <- fit_model(GBLUP(), X, rowSums(X[, 1:20]) + rnorm(60))
map <- data.frame(marker = colnames(X), chrom = 1, cM = 1:100)

test_that("a cross's variance is the quadratic form of its parents' differences", {
  found <- crosses(model, X, map, pairs = data.frame(a = "L1", b = "L2"))
  u <- (X["L1", ] - X["L2", ]) / 2 * model$marker_effects
  expect_equal(found$sd^2, drop(u %*% exp(-abs(outer(1:100, 1:100, "-")) / 50) %*% u))
  expect_equal(nrow(crosses(list(a = model, b = model), X, map, weights = c(a = 1, b = 2))), 1770)
  expect_equal(marker_table(model, read_map(map))$cM, 1:100)
})

test_that("a plan keeps to its limits", {
  sex <- stats::setNames(factor(rep(c("M", "F"), 30)), rownames(X))
  plan <- mating_plan(model, X, 10, rate = 0.05, sex = sex, max_use = c(L1 = 0))
  expect_true(all(sex[plan$matings$parent1] == "M"))
  expect_false("L1" %in% plan$matings$parent1)
  expect_lte(plan$summary["plan", "rate"], 0.05)
  expect_output(print(plan), "10 matings")
  expect_error(mating_plan(model, X, 2, rate = 0.001), "nearest")
})
