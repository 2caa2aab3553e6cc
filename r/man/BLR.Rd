\name{BLR}
\alias{BLR}
\title{BGLR's older interface}
\description{
Calls \link{BGLR} with up to four terms.
}
\usage{
BLR(y, XF = NULL, XR = NULL, XL = NULL, GF = NULL, prior = NULL, nIter = 1100,
  burnIn = 100, thin = 10, thin2 = NULL, saveAt = "", minAbsBeta = NULL,
  weights = NULL, ...)
}
\arguments{
\item{y, nIter, burnIn, thin, saveAt, weights, \dots}{As in \link{BGLR}.}
\item{XF, XR, XL}{The matrices of the FIXED, BRR and BL terms.}
\item{GF}{A list of a relationship matrix \code{A}, and \code{ID}: its row for each element of
  \code{y}.}
\item{prior}{A list. \code{varE}, \code{varBR} and \code{varU} each have \code{df} and \code{S}.
  \code{lambda} has \code{value}, \code{type} (\code{"random"} or \code{"fixed"}), and either
  \code{shape} and \code{rate}, or \code{shape1}, \code{shape2} and \code{max}. What is left out
  gets the default of \link{BGLR}.}
\item{thin2, minAbsBeta}{Accepted and not used.}
}
\value{
A \link{BGLR} fit, with \code{bF}, \code{bR}, \code{varBR}, \code{bL}, \code{tau2}, \code{lambda},
  \code{u} and \code{varU} at its top
level. \code{u} follows the rows of \code{A}, and is \code{NA} for one that \code{ID} does not name.
}
\examples{
set.seed(1)
X <- matrix(rbinom(2400, 2, 0.4), 60, dimnames = list(paste0("L", 1:60), paste0("m", 1:40)))
y <- X[, 3] - X[, 7] + rnorm(60)
fit <- BLR(y, XL = X, saveAt = NULL)
head(fit$bL)
}
