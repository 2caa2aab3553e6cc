\name{Kernel_Ridge_MM}
\alias{Kernel_Ridge_MM}
\alias{Tune_kernel_Ridge_MM}
\alias{Predict_kernel_Ridge_MM}
\alias{EM_REML_MM}
\alias{predict.krmmpy_kernel_ridge}
\title{KRMM's kernel ridge mixed model}
\description{
Fits \eqn{y = X\beta + Zu + e}{y = X beta + Z u + e} by REML, where the covariance of \eqn{u} is
proportional to a kernel of the markers. Rows match by position.
}
\usage{
Kernel_Ridge_MM(Y_train, X_train = NULL, Z_train = NULL, Matrix_covariates_train,
  method = "RKHS", kernel = "Gaussian", rate_decay_kernel = 0.1,
  degree_poly = 2, scale_poly = 1, offset_poly = 1, degree_anova = 3,
  init_sigma2K = 2, init_sigma2E = 3, convergence_precision = 1e-8,
  nb_iter = 1000, display = FALSE, engine = "native")

Tune_kernel_Ridge_MM(Y_train, X_train = NULL, Z_train = NULL, Matrix_covariates_train,
  method = "RKHS", kernel = "Gaussian", rate_decay_kernel = 0.1,
  degree_poly = 2, scale_poly = 1, offset_poly = 1, degree_anova = 3,
  init_sigma2K = 2, init_sigma2E = 3, convergence_precision = 1e-8,
  nb_iter = 1000, display = FALSE,
  rate_decay_grid = seq(0.1, 1, length.out = 10), nb_folds = 5, loss = "mse",
  n_jobs = NULL, engine = "native")

Predict_kernel_Ridge_MM(Model_kernel_Ridge_MM, Matrix_covariates_target,
  X_target = NULL, Z_target = NULL, engine = "native")

EM_REML_MM(Mat_K_inv, Y, X = NULL, Z = NULL, init_sigma2K = 2, init_sigma2E = 3,
  convergence_precision = 1e-8, nb_iter = 1000, display = FALSE, engine = "native")

\method{predict}{krmmpy_kernel_ridge}(object, newdata = training_covariates(object), ...)
}
\arguments{
\item{Y_train, Y}{The response.}
\item{X_train, X_target, X}{The design of the fixed effects; an intercept by default.}
\item{Z_train, Z_target, Z}{The design of the random effects; the identity by default.}
\item{Matrix_covariates_train, Matrix_covariates_target, newdata}{Lines by markers. Markers match
  by name when both sides have names.}
\item{method}{\code{"RKHS"}, \code{"GBLUP"} or \code{"RR-BLUP"}.}
\item{kernel}{\code{"Gaussian"}, \code{"Laplacian"}, \code{"Polynomial"} or \code{"ANOVA"}.}
\item{rate_decay_kernel}{Divided by the number of markers, it multiplies the distance in the
  kernel.}
\item{degree_poly, scale_poly, offset_poly, degree_anova}{The settings of those kernels.}
\item{init_sigma2K, init_sigma2E, convergence_precision, nb_iter}{The start, relative precision and
  limit of \code{EM_REML_MM}. The other functions find the optimum directly.}
\item{display}{Whether to print the estimates.}
\item{engine}{\code{"r"} runs KRMM itself.}
\item{rate_decay_grid, nb_folds, loss}{The rates to try, the number of consecutive folds, and
  \code{"mse"} or \code{"cor"}.}
\item{n_jobs}{Worker processes.}
\item{Model_kernel_Ridge_MM, object}{A fit, or a \code{tuned_model}.}
\item{Mat_K_inv}{The inverse of the kernel.}
\item{\dots}{Passed to \code{Predict_kernel_Ridge_MM}.}
}
\details{
Results differ from KRMM 1.0's where it misses the REML optimum, as with a singular kernel. Targets
are centred on the training means, so a line's prediction does not depend on the other targets.
}
\value{
A fit has \code{Beta_hat}, \code{Sigma2K_hat}, \code{Sigma2E_hat}, \code{Vect_alpha}, the
  covariates as given, the
kernel's settings and, for RR-BLUP, the marker effects \code{Gamma_hat}. Tuning gives
  \code{tuned_model},
\code{optimal_h}, \code{loss}, \code{expected_loss_grid} and \code{rate_decay_grid}.
  \code{EM_REML_MM} gives \code{Beta_hat},
\code{U_hat} and the two variances. Predictions are a matrix of one column.
}
\examples{
set.seed(1)
X <- matrix(rbinom(2400, 2, 0.4), 60, dimnames = list(paste0("L", 1:60), paste0("m", 1:40)))
y <- X[, 3] - X[, 7] + rnorm(60)
fit <- Kernel_Ridge_MM(y[1:50], Matrix_covariates_train = X[1:50, ], method = "GBLUP")
Predict_kernel_Ridge_MM(fit, X[51:60, ])
}
