\name{readBinMat}
\alias{readBinMat}
\title{Read saved draws of effects}
\description{
Reads the file that a \link{BGLR} term with \code{saveEffects = TRUE} writes.
}
\usage{
readBinMat(filename, byrow = TRUE, storageMode = c("double", "single"))
}
\arguments{
\item{filename}{The \code{.bin} file.}
\item{byrow}{Whether the file holds one row after another.}
\item{storageMode}{That of the term.}
}
\value{
A matrix of draws by effects.
}
\examples{
set.seed(1)
X <- matrix(rbinom(2400, 2, 0.4), 60, dimnames = list(paste0("L", 1:60), paste0("m", 1:40)))
y <- X[, 3] - X[, 7] + rnorm(60)
prefix <- tempfile()
fit <- BGLR(y, ETA = list(list(X = X, model = "BRR", saveEffects = TRUE)), saveAt = prefix)
dim(readBinMat(paste0(prefix, "ETA_1_b.bin")))
}
