test_that("integer, logical and double NA in markers are missing calls", {
  gaps <- cbind(1:30, 1:30)
  for (markers in list(X, X > 0, X + 0, X / 3)) {
    markers[gaps] <- NA
    floats <- unname(markers + 0)
    floats[gaps] <- NaN
    expected <- c(kp()$GBLUP()$fit(floats, array(y))$predict(floats))
    expect_no_warning(fit <- GBLUP(markers, y))
    expect_equal(unname(predict(fit, markers)), expected)
    expect_equal(unname(predict(fit, as.data.frame(markers))), expected)
  }
})

test_that("integer and logical NA in the trait are lines without a value", {
  for (trait in list(as.integer(round(y)), y > 10)) {
    trait[1:7] <- NA
    fit <- GBLUP(X, trait)
    expect_equal(fit$n_lines, 53)
    expect_equal(predict(fit, X), predict(GBLUP(X[-(1:7), ], trait[-(1:7)] + 0), X))
  }
})

test_that("character and factor NA are missing, and the text 'NA' is a level", {
  site <- rep(c("NA", "EU"), 30)
  site[1:4] <- NA
  for (column in list(site, factor(site))) {
    expect_warning(fit <- GBLUP(X, y, fixed = data.frame(site = column)), "4 records lack")
    expect_named(coef(fit), c("intercept", "site[NA]"))
  }
})

test_that("missing calls come back as NA", {
  X[2, 3] <- NA
  expect_identical(as.matrix(quietly(read_genotypes(X))), X + 0)
})

test_that("lines and markers join by name, and names come back", {
  fit <- GBLUP(X, y)
  expect_named(fit$marker_effects, colnames(X))
  expect_named(predict(fit, X), rownames(X))
  expect_equal(predict(GBLUP(X, rev(y)), X), predict(fit, X))
  expect_equal(predict(fit, X[, 40:1]), predict(fit, X))
  expect_equal(predict(fit, X[5, ]), unname(predict(fit, X)[5]))
})

test_that("row numbers are never taken for IDs", {
  block <- data.frame(block = gl(3, 20), row.names = 60:1)
  expected <- unname(predict(GBLUP(X, y, fixed = data.frame(block = gl(3, 20))), X))
  numbered <- `rownames<-`(X, 1:60)
  fit <- GBLUP(numbered, setNames(y, 1:60), fixed = block)
  expect_equal(unname(predict(fit, numbered)), expected)
  for (markers in list(`rownames<-`(X, NULL), unname(X))) {
    fit <- GBLUP(markers, setNames(y, 60:1), fixed = block)
    expect_equal(predict(fit, markers), expected)
    table <- rank_lines(fit, markers)
    expect_equal(table$prediction, expected[table$id])
    expect_true(all(is.na(table$phenotyped)))
  }
})

test_that("text stays text", {
  ids <- c("007", "7", "1E5", "NA", "M\u00fcller 2", "a\");stop(\"", "'); exit() #", "=1+1")
  rownames(X)[1:8] <- names(y)[1:8] <- colnames(X)[1:8] <- ids
  fit <- GBLUP(X, y)
  expect_identical(fit$training_ids, rownames(X))
  expect_identical(names(fit$marker_effects), colnames(X))
  expect_setequal(rank_lines(fit, X)$id, rownames(X))
  terms <- setNames(list(list(X = X, model = "BRR")), ids[6])
  expect_named(short_bglr(y, ETA = terms)$ETA, ids[6])
})

test_that("whole numbers may be doubles", {
  doubles <- quietly(BayesianRegression(X, y, n_iter = 100, n_chains = 1, random_state = 3))
  integers <- quietly(BayesianRegression(X, y, n_iter = 100L, n_chains = 1L, random_state = 3L))
  expect_identical(doubles, integers)
  expect_error(short_bglr(y, nIter = 100.5), "whole number", class = "krmmpy_input_error")
})

test_that("Python's errors and notes are plain R conditions", {
  error <- expect_error(GBLUP(X, y * 0), class = "krmmpy_input_error")
  expect_match(conditionMessage(error), "^The trait is constant[^\n]*$")
  expect_warning(GBLUP(X[-1, ], y), "'L001'", class = "krmmpy_note")
  expect_error(GBLUP(X, y, efects = "AD"), "efects.*effects", class = "krmmpy_input_error")
  expect_error(GBLUP(X, y, "AD"), "name", class = "krmmpy_input_error")
  expect_error(GBLUP(mean, y), "class 'function'", class = "krmmpy_input_error")
  expect_error(fit_model("blup", X, y), "gblup", class = "krmmpy_input_error")
})
