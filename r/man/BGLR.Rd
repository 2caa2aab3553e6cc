\name{BGLR}
\alias{BGLR}
\alias{predict.krmmpy_BGLR}
\alias{summary.krmmpy_BGLR}
\alias{plot.krmmpy_BGLR}
\alias{residuals.krmmpy_BGLR}
\alias{fitted.krmmpy_BGLR}
\title{BGLR's Bayesian regression for one trait}
\description{
Fits an intercept and a sum of terms by Gibbs sampling, with BGLR's priors. Rows match by position.
}
\usage{
BGLR(y, response_type = "gaussian", a = NULL, b = NULL, ETA = NULL, nIter = 1500,
  burnIn = 500, thin = 5, saveAt = "", S0 = NULL, df0 = 5, R2 = 0.5, weights = NULL,
  verbose = TRUE, rmExistingFiles = TRUE, groups = NULL, seed = NULL, n_chains = 1,
  n_jobs = NULL, engine = "native")

\method{predict}{krmmpy_BGLR}(object, newdata = NULL, ...)
\method{fitted}{krmmpy_BGLR}(object, ...)
\method{residuals}{krmmpy_BGLR}(object, ...)
\method{summary}{krmmpy_BGLR}(object, ...)
\method{plot}{krmmpy_BGLR}(x, ...)
}
\arguments{
\item{y}{The response, with \code{NA} for a row to predict or a censored one.}
\item{response_type}{\code{"gaussian"} or \code{"ordinal"}. The classes of a factor keep the order
  of its levels.}
\item{a, b}{The lower and upper bounds of censored rows.}
\item{ETA}{A list of terms. Each is a list of a \code{model} (FIXED, BRR, BayesA, BayesB, BayesC,
  BL, RKHS, BRR_sets or BRR_sparse), its data, and any settings of its prior. The data are
  \code{X}, or a formula with an optional \code{data}; for RKHS, \code{K}, or \code{V} and
  \code{d}. \code{saveEffects = TRUE} writes the draws for \link{readBinMat}.}
\item{nIter, burnIn, thin}{Results average the iterations after \code{burnIn} that \code{thin}
  divides.}
\item{saveAt}{The prefix of the trace files. As in BGLR, the default writes them to the working
  directory; \code{NULL} writes none.}
\item{S0, df0, R2}{The scale and degrees of freedom of the residual variance's prior, and the share
  of variance that the default priors give to the terms.}
\item{weights}{A row's residual variance is divided by its squared weight.}
\item{verbose}{Whether to print the verdict on convergence.}
\item{rmExistingFiles}{If false, append to the files of an earlier run.}
\item{groups}{Each group has its own residual variance.}
\item{seed}{By default, drawn from R's generator.}
\item{n_chains, n_jobs}{Results pool the chains, which run on \code{n_jobs} threads.}
\item{engine}{\code{"r"} runs BGLR itself.}
\item{object, x}{A fit.}
\item{newdata}{A list with a matrix for each term, or one matrix if there is one term. For a
  formula it is the design matrix without the intercept; for RKHS, the kernel between the new rows
  and all rows of the fit.}
\item{\dots}{Graphical parameters for \code{plot}.}
}
\details{
The sampler is krmmpy's own, so a seed gives other draws than in BGLR. For BayesB and BayesC,
  \code{b}
is the whole effect: do not multiply it by \code{d}. With weights, \code{yHat} is on the scale of
  \code{y}.
}
\value{
BGLR's list: \code{yHat}, \code{mu}, \code{varE}, their \code{SD.} companions, \code{fit} and
  \code{ETA}; for an ordinal response
also \code{probs} and \code{threshold}. It adds \code{convergence}, the \code{draws} of the
  scalars, their Monte Carlo
errors \code{MCSE}, and the \code{state} that \code{predict} reads. \code{plot} sets \code{yHat}
  against the response.
}
\examples{
set.seed(1)
X <- matrix(rbinom(2400, 2, 0.4), 60, dimnames = list(paste0("L", 1:60), paste0("m", 1:40)))
y <- X[, 3] - X[, 7] + rnorm(60)
sex <- gl(2, 30)
terms <- list(list(~sex, model = "FIXED"), markers = list(X = X, model = "BayesB"))
fit <- BGLR(y, ETA = terms, saveAt = NULL)
summary(fit)
}
