\name{install_krmmpy}
\alias{install_krmmpy}
\title{Install the Python side}
\description{
Installs krmmpy and its dependencies with pip, into a virtual environment that this package finds
by itself. To use another Python that has krmmpy, set \code{RETICULATE_PYTHON} before the first
  call.
}
\usage{
install_krmmpy(source, extras = character(), python = NULL, envname = "r-krmmpy")
}
\arguments{
\item{source}{The folder of a checkout of the repository, or its git URL, which may end in
  \code{@tag}.}
\item{extras}{Optional parts: \code{"r"} for \code{engine = "r"} and \link{cross_check},
  \code{"pymc"}, \code{"dask"}.}
\item{python}{The path of Python 3.11 or later. By default, reticulate looks for one.}
\item{envname}{The environment's name or path. Any other than the default needs
  \code{RETICULATE_PYTHON}.}
}
\value{
The path of the environment's Python, invisibly.
}
\examples{
\dontrun{
install_krmmpy("~/krmmpy")
}
}
