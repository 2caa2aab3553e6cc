\name{select_lines}
\alias{select_lines}
\title{Select lines on an index of traits}
\description{
Ranks lines on a weighted sum of their predictions, and takes the best.
}
\usage{
select_lines(results, weights = NULL, ..., directions = NULL)
}
\arguments{
\item{results}{A list, named by trait, of results of \link{rank_lines} or of named predictions; a
  table with IDs as row names and a column for each trait; or the folder of \code{krmmpy fit}.}
\item{weights}{Named by trait; equal by default. A negative weight means that lower is better.}
\item{\dots}{\code{top}, a number or a share of the lines; \code{scale}, \code{"sd"} or
  \code{"units"}; \code{families} and \code{max_per_family}; \code{column}.}
\item{directions}{\code{"higher"} or \code{"lower"}, named by trait.}
}
\value{
A list of the \code{selected} IDs, the \code{table} of all candidates, and the expected
  \code{gains}.
}
\examples{
lines <- cbind(yield = c(A = 9, B = 8, C = 5, D = 6), height = c(99, 70, 80, 95))
select_lines(lines, c(yield = 2, height = -1), top = 2)
}
