\name{simulate_population}
\alias{simulate_population}
\title{Simulate a breeding population and a trait}
\description{
Simulates training lines, test lines from later generations, and a trait.
}
\usage{
simulate_population(scenario = "Base", ..., seed = NULL)
}
\arguments{
\item{scenario}{The gene action, such as \code{"Base"} or \code{"S10"}. An unknown name lists the
  others.}
\item{\dots}{\code{n_train}, \code{n_test}, \code{n_markers}, \code{n_sires}, \code{n_dams},
  \code{n_qtl} and \code{heritability}.}
\item{seed}{By default, drawn from R's generator.}
}
\value{
A list of the genotypes \code{X_train} and \code{X_test}; likewise the phenotypes \code{y_}, the
  genetic values
\code{g_} and the \code{families_}; and \code{values}, \code{qtl} and \code{variance_partition}.
}
\examples{
data <- simulate_population("S10", n_train = 60, n_test = 10, n_markers = 50)
data$X_train
}
