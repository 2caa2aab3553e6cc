\name{krmmpy-package}
\alias{krmmpy-package}
\alias{krmmpy}
\title{Genomic prediction, computed by the Python library krmmpy}
\description{
Scripts for KRMM, and for one trait in BGLR, run after a change of their \code{library()} line: see
\link{Kernel_Ridge_MM} and \link{BGLR}. The \link{estimators} join lines by ID and predict new ones.
Install the Python side once with \link{install_krmmpy}.
}
\details{
Results are plain lists, so they survive \code{saveRDS()}. Every seed is drawn from R's generator,
  so
\code{set.seed()} makes a run repeatable.

Bad input is an error of class \code{krmmpy_input_error}, and a missing program one of class
\code{krmmpy_setup_error}. What was dropped or assumed is a warning of class \code{krmmpy_note}.
\code{options(krmmpy.progress = TRUE)}, the default in an interactive session, reports on long work.
}
\keyword{package}
