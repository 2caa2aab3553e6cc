\name{schemes}
\alias{schemes}
\alias{LineKFold}
\alias{RandomSplits}
\alias{CV1}
\alias{CV2}
\alias{LeaveFamilyOut}
\alias{LeaveEnvironmentOut}
\alias{ForwardByYear}
\alias{GivenFolds}
\title{Validation schemes}
\description{
Ways to split the records, for the \code{cv} of \link{compare_models}. \code{CV1} predicts untested
  lines in a
trial; \code{CV2} predicts lines in the environments where they were not tested.
}
\usage{
LineKFold(n_splits = NULL, ..., random_state = NULL)
RandomSplits(n_splits = NULL, ..., random_state = NULL)
CV1(n_splits = NULL, ..., random_state = NULL)
CV2(n_splits = NULL, ..., random_state = NULL)
LeaveFamilyOut(families)
LeaveEnvironmentOut()
ForwardByYear(years, ...)
GivenFolds(folds, ...)
}
\arguments{
\item{n_splits}{5 by default; 100 for \code{RandomSplits}.}
\item{\dots}{\code{n_repeats} for folds, \code{test_size} for \code{RandomSplits}, and
  \code{splits_lines = TRUE} to let a line be on both sides of a split by year or by given folds.}
\item{random_state}{By default, drawn from R's generator.}
\item{families, years, folds}{A value for each record, or a vector named by ID.}
}
\value{
A description of the scheme.
}
\examples{
set.seed(1)
X <- matrix(rbinom(2400, 2, 0.4), 60, dimnames = list(paste0("L", 1:60), paste0("m", 1:40)))
y <- X[, 3] - X[, 7] + rnorm(60)
compare_models("gblup", X, y, cv = RandomSplits(4, test_size = 0.25))
}
