\name{getVariances}
\alias{getVariances}
\alias{BFDR}
\alias{read_bed}
\alias{read_ped}
\alias{write_bed}
\title{Helpers that BGLR itself runs}
\description{
Each calls BGLR's function of the same name, so BGLR must be installed. \link{read_genotypes} reads
PLINK files without it.
}
\usage{
getVariances(...)
BFDR(...)
read_bed(...)
read_ped(...)
write_bed(...)
}
\arguments{
\item{\dots}{See, for example, \code{help(getVariances, package = "BGLR")}.}
}
\value{
What BGLR's function returns.
}
