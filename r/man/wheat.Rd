\name{wheat}
\alias{wheat}
\alias{wheat.A}
\alias{wheat.sets}
\alias{wheat.X}
\alias{wheat.Y}
\alias{mice}
\alias{mice.A}
\alias{mice.X}
\alias{mice.map}
\alias{mice.pheno}
\title{BGLR's wheat and mice data}
\description{
\code{data(wheat)} and \code{data(mice)} load these data sets from the BGLR package, which must be
  installed.
krmmpy holds no copy. For their description and their sources, see
\code{help(wheat, package = "BGLR")} and \code{help(mice, package = "BGLR")}.
}
\docType{data}
\keyword{datasets}
