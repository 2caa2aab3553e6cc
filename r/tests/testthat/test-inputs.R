# What users bring, through every estimator.

odd <- c("007", "7", "1E5", "NA", "M\u00fcller 2", "=1+1", "<b>x</b>", "a\");stop(\"")
lines <- population(48, 16)
M <- lines$X
g <- lines$y + 2 * M[, 14]
rownames(M)[1:8] <- names(g)[1:8] <- colnames(M)[1:8] <- odd
M[cbind(1:12, 1:12)] <- NA
M[, 16] <- 2L
M[48, ] <- M[20, ]
plots <- rev(c(g[1:40], g[1:20] + sin(1:20), stranger = 9))
conditions <- data.frame(site = rep_len(odd[6:8], 61), age = cos(1:61), months = 12 * cos(1:61))

in_fork <- function(code) {
  if (.Platform$OS.type != "unix") code else parallel::mccollect(parallel::mcparallel(code))[[1]]
}

chain <- list(n_iter = 60, n_chains = 2, random_state = 1)
models <- list(
  GBLUP = list(), RKHS = list(), BayesianRegression = chain, NetSparse = chain, LinSparse = chain,
  Lasso = list(folds = 3, random_state = 1), SVR = list(random_state = 1), TrialModel = list(),
  Ensemble = list(members = c("gblup", "rkhs"), folds = 2, random_state = 1)
)

for (name in names(models)) {
  fitted_to <- function(X = M, y = plots, fixed = conditions[seq_along(y), ]) {
    places <- if (name == "TrialModel") rep_len(odd[1:2], length(y))
    weights <- rep_len(c(1, 4), length(y))
    records <- list(fixed = fixed, sample_weight = weights, environment = places)
    do.call(name, c(list(X, y), models[[name]], records))
  }

  test_that(paste(name, "joins awkward records, and predicts each line in one way"), {
    notes <- capture_warnings(fit <- fitted_to())
    expect_match(notes, "not genotyped.*'stranger'", all = FALSE)
    expect_match(notes, "aliased.*'months'", all = FALSE)
    values <- predict(fit, M)
    expect_named(values, rownames(M))
    expect_gt(cor(values[1:40], g[1:40]), 0.5)
    table <- rank_lines(fit, M)
    expect_setequal(table$id[table$phenotyped], rownames(M)[1:40])
    expect_identical(anyNA(table$reliability), name %in% c("Lasso", "SVR"))

    restored <- unserialize(serialize(fit, NULL))
    same <- quietly(list(
      clone = replace(values, 48, values[20]),
      alone = replace(values, 8, predict(fit, M[8, ])),
      forked = in_fork(predict(fitted_to(), M)),
      restored = predict(restored, cbind(M[, 16:1], novel = 1)),
      frame = predict(fit, as.data.frame(M)),
      packed = predict(fit, read_genotypes(M)),
      grams = predict(fitted_to(y = 1e6 * plots + 1e6), M) / 1e6 - 1
    ))
    for (case in names(same)) expect_equal(same[[case]], values, tolerance = 1e-5, label = case)
    expect_equal(predict(fit, M[2, , drop = FALSE], fixed = conditions[2, ]),
                 predict(fit, M, fixed = conditions[1:48, ])[2])

    refused <- alist(
      "constant" = fitted_to(y = plots * 0),
      "At least 4 lines" = fitted_to(y = g[1:3]),
      "share no ID.*not applied" = fitted_to(y = setNames(g[9:48], tolower(names(g)[9:48]))),
      "duplicate line IDs: '7'" = fitted_to(X = `rownames<-`(M, c("7", rownames(M)[-1]))),
      "hold -9" = fitted_to(X = replace(M, is.na(M), -9L)),
      "'moon'" = predict(fit, M, fixed = transform(conditions[1:48, ], site = "moon")),
      "Only 3 of" = predict(fit, M[, 1:3])
    )
    for (cause in names(refused)) {
      expect_error(quietly(eval(refused[[cause]])), cause, class = "krmmpy_input_error")
    }
  })
}

test_that("fixed effects may be a list, a model matrix, or a table with numeric IDs", {
  ids <- 700 + 3 * (60:1)
  rownames(X) <- names(y) <- ids
  table <- data.frame(age = cos(1:60), row.names = as.integer(ids))
  expected <- coef(GBLUP(X, y, fixed = data.frame(age = cos(1:60))))
  design <- model.matrix(~ age - 1, data.frame(age = cos(1:60)))
  for (fixed in list(as.list(table), design, table[60:1, , drop = FALSE])) {
    expect_equal(coef(GBLUP(X, y, fixed = fixed)), expected)
  }
})

test_that("one value is a setting, whatever its attributes", {
  expected <- predict(RKHS(X, y, rate_decay = 0.5), X)
  expect_equal(predict(RKHS(X, y, rate_decay = c(best = 0.5), kernel = factor("gaussian")), X),
               expected)
  site <- gl(2, 30, labels = c("dry", "wet"))
  trial <- quietly(TrialModel(X, y, environment = site))
  expect_equal(rank_lines(trial, X, environment = site[60]),
               rank_lines(trial, X, environment = "wet"))
})

test_that("lines without names count from 1, and one line may be a vector", {
  expect_identical(rownames(read_genotypes(unname(X))), as.character(1:60))
  fit <- short_bglr(y, ETA = list(list(X = X, model = "BRR")))
  expect_equal(predict(fit, X[2, ]), unname(predict(fit, X)[2]))
})

test_that("a path for X, text in another encoding and a code in the trait are named", {
  expect_error(GBLUP("lines.csv", y), "read_genotypes", class = "krmmpy_input_error")
  expect_match(capture_warnings(GBLUP(X, replace(y, 2, -999))), "holds -999", all = FALSE)
  skip_if_not(l10n_info()[["UTF-8"]])
  names(y)[1] <- rawToChar(as.raw(c(0x4d, 0xfc, 0x6c)))
  expect_error(GBLUP(X, y), "fileEncoding", class = "krmmpy_input_error")
})
