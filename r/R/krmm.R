# KRMM's functions.

Kernel_Ridge_MM <- function(Y_train, X_train = NULL, Z_train = NULL, Matrix_covariates_train,
                            method = "RKHS", kernel = "Gaussian", rate_decay_kernel = 0.1,
                            degree_poly = 2, scale_poly = 1, offset_poly = 1, degree_anova = 3,
                            init_sigma2K = 2, init_sigma2E = 3, convergence_precision = 1e-8,
                            nb_iter = 1000, display = FALSE, engine = "native") {
  force(Y_train)
  force(Matrix_covariates_train)
  fit <- kernel_ridge("Kernel_Ridge_MM", as.list(environment()))
  kernel_ridge_model(fit, Matrix_covariates_train)
}

Tune_kernel_Ridge_MM <- function(Y_train, X_train = NULL, Z_train = NULL, Matrix_covariates_train,
                                 method = "RKHS", kernel = "Gaussian", rate_decay_kernel = 0.1,
                                 degree_poly = 2, scale_poly = 1, offset_poly = 1, degree_anova = 3,
                                 init_sigma2K = 2, init_sigma2E = 3, convergence_precision = 1e-8,
                                 nb_iter = 1000, display = FALSE,
                                 rate_decay_grid = seq(0.1, 1, length.out = 10), nb_folds = 5,
                                 loss = "mse", n_jobs = NULL, engine = "native") {
  force(Y_train)
  force(Matrix_covariates_train)
  result <- kernel_ridge("Tune_kernel_Ridge_MM", as.list(environment()))
  result$tuned_model <- kernel_ridge_model(result$tuned_model, Matrix_covariates_train)
  result
}

Predict_kernel_Ridge_MM <- function(Model_kernel_Ridge_MM, Matrix_covariates_target,
                                    X_target = NULL, Z_target = NULL, engine = "native") {
  model <- Model_kernel_Ridge_MM
  if (!is.list(model) || is.null(model[["Vect_alpha"]])) {
    fail("The model must be a result of Kernel_Ridge_MM, or a tuned_model.")
  }
  model <- lapply(model[names(model) != "Matrix_covariates_train"], bare)
  model$Matrix_covariates_train <- positional_matrix(training_covariates(Model_kernel_Ridge_MM))
  target <- Matrix_covariates_target
  target <- if (is.null(dim(target))) unname(target) else positional_matrix(target)
  arguments <- list(model, target, bare(X_target), bare(Z_target))
  as.matrix(python("Predict_kernel_Ridge_MM", arguments, list(engine = engine)))
}

EM_REML_MM <- function(Mat_K_inv, Y, X = NULL, Z = NULL, init_sigma2K = 2, init_sigma2E = 3,
                       convergence_precision = 1e-8, nb_iter = 1000, display = FALSE,
                       engine = "native") {
  force(Mat_K_inv)
  Y <- positional_vector(Y, "Y")
  fit <- python("EM_REML_MM", options = lapply(as.list(environment()), bare))
  as_columns(fit, c("Sigma2E_hat", "Sigma2K_hat"))
}

predict.krmmpy_kernel_ridge <- function(object, newdata = training_covariates(object), ...) {
  Predict_kernel_Ridge_MM(object, newdata, ...)
}

print.krmmpy_kernel_ridge <- function(x, ...) {
  shape <- dim(x$Matrix_covariates_train)
  cat("Kernel ridge mixed model of", shape[1], "lines and", shape[2], "markers\n")
  print_fields(x[!names(x) %in% c("Matrix_covariates_train", "Vect_alpha", "Gamma_hat")])
  invisible(x)
}

kernel_ridge <- function(name, arguments) {
  covariates <- arguments$Matrix_covariates_train
  if (is.null(arguments$Z_train)) {
    warn_of_order(arguments$Y_train, covariates, "Matrix_covariates_train")
  }
  arguments$Y_train <- positional_vector(arguments$Y_train, "Y_train")
  arguments <- lapply(arguments[names(arguments) != "Matrix_covariates_train"], bare)
  arguments$Matrix_covariates_train <- positional_matrix(covariates)
  python("kernel_ridge", list(name), arguments)
}

kernel_ridge_model <- function(fit, covariates) {
  fit$Matrix_covariates_train <- covariates
  fit <- as_columns(fit, c("Vect_alpha", "Gamma_hat"))
  if (!is.null(fit$Gamma_hat)) rownames(fit$Gamma_hat) <- colnames(covariates)
  structure(fit, class = c("krmmpy_kernel_ridge", "list"))
}

# A linear model that KRMM itself fitted holds centred markers, and their means as an attribute.
training_covariates <- function(model) {
  covariates <- model$Matrix_covariates_train
  centre <- attr(covariates, "scaled:center")
  ours <- inherits(model, "krmmpy_kernel_ridge")
  if (ours || identical(model$method, "RKHS") || is.null(centre)) return(covariates)
  sweep(covariates, 2, centre, "+")
}

as_columns <- function(fit, fields) {
  fields <- intersect(fields, names(fit))
  fit[fields] <- lapply(fit[fields], as.matrix)
  fit
}
