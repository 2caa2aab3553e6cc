# Comparing models, checking them against R's own packages, and selecting lines.

compare_models <- function(models, X, y, ..., cv = 5, random_state = NULL, data = NULL) {
  if (is.character(models)) models <- as.list(models)
  if (identical(class(models), "list")) {
    unnamed <- which(!nzchar(names(models)))
    label <- function(model) c(if (is.list(model)) model[["name"]], model)[[1]]
    if (length(unnamed)) names(models)[unnamed] <- vapply(models[unnamed], label, "")
  }
  options <- list(...)
  aligned <- names(options) %in% c("environment", "fixed", "random", "spatial", "maternal",
                                   "sample_weight", "groups")
  options[aligned] <- per_record(options[aligned], X, y, data)
  if (!is.null(options[["true_values"]])) options$true_values <- response(options$true_values, X)
  if (is.null(random_state)) random_state <- new_seed()
  python("compare", list(models, X, response(y, X)),
         c(options, list(cv = cv, random_state = random_state)))
}

random_scheme <- function(name) {
  force(name)
  function(n_splits = NULL, ..., random_state = NULL) {
    if (is.null(random_state)) random_state <- new_seed()
    recipe(name, list(n_splits = n_splits, ..., random_state = random_state))
  }
}

LineKFold <- random_scheme("LineKFold")
RandomSplits <- random_scheme("RandomSplits")
CV1 <- random_scheme("CV1")
CV2 <- random_scheme("CV2")
LeaveFamilyOut <- function(families) recipe("LeaveFamilyOut", list(families = families))
LeaveEnvironmentOut <- function() recipe("LeaveEnvironmentOut", list())
ForwardByYear <- function(years, ...) recipe("ForwardByYear", list(years = years, ...))
GivenFolds <- function(folds, ...) recipe("GivenFolds", list(folds = folds, ...))

print.krmmpy_comparison <- function(x, ...) {
  writeLines(x$text)
  invisible(x)
}

summary.krmmpy_comparison <- function(object, metric = "ability", ...) {
  python_method(object, "summary", list(metric))
}

paired_differences <- function(comparison, metric = "ability", ...) {
  python_method(comparison, "differences", list(metric), list(...))
}

plot.krmmpy_comparison <- function(x, metric = "ability", ...) {
  scores <- x$scores
  if (!metric %in% names(scores)) fail(paste0("The comparison has no metric '", metric, "'."))
  label <- scores$model
  if (length(unique(scores$trait)) > 1) label <- paste(scores$trait, label)
  plot_with(factor(label, unique(label)), scores[[metric]], list(xlab = "", ylab = metric), ...)
  invisible(x)
}

cross_check <- function(model, X, y, ..., data = NULL) {
  options <- list(...)
  functions <- c("BGLR", "Multitrait", "BLRXy", "BLRCross", "Kernel_Ridge_MM", "krmm")
  name <- c(Find(function(name) identical(model, get(name)), functions), "")[1]
  if (name == "BGLR") {
    if (is.null(options[["seed"]])) options$seed <- new_seed()
    options <- bglr_options(c(list(y = y, ETA = X), options))
    arguments <- list(public("BGLR"), options$ETA, options$y)
    options[c("y", "ETA")] <- NULL
  } else if (name %in% c("Multitrait", "BLRXy", "BLRCross")) {
    options <- sampler_options(c(list(y = if (!missing(y)) y, ETA = X), options))
    arguments <- list(public(name), options$ETA, options[["y"]])
    options[c("y", "ETA")] <- NULL
  } else if (nzchar(name)) {
    arguments <- list(public(name), positional_matrix(X), positional_vector(y, "y"))
    options <- lapply(options, bare)
  } else {
    if (is.character(model)) model <- recipe(model, list())
    aligned <- names(options) %in% c("fixed", "random", "sample_weight")
    options[aligned] <- per_record(options[aligned], X, y, data)
    arguments <- list(model, X, response(y, X))
  }
  python("cross_check", arguments, c(options, verbose = FALSE))
}

public <- function(name) structure(list(name = name), class = "krmmpy_public")

print.krmmpy_cross_check <- print.krmmpy_comparison

plot.krmmpy_cross_check <- function(x, ...) {
  labels <- list(xlab = "R", ylab = "krmmpy", main = x$agreement$quantity)
  plot_with(x$agreement$R, x$agreement$krmmpy, labels, ...)
  graphics::abline(0, 1, lty = 2)
  invisible(x)
}

index_options <- function(weights, directions) {
  lapply(list(weights = weights, directions = directions), function(x) {
    if (length(x) && is.null(names(x))) fail("weights and directions need the traits as names.")
    if (length(x)) as.list(x)
  })
}

select_lines <- function(results, weights = NULL, ..., directions = NULL) {
  options <- c(index_options(weights, directions), list(...))
  selection <- python("select", list(as_source(results)), options)
  selection$gains <- as.data.frame(selection$gains)
  selection
}
