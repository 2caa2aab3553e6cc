\name{crosses}
\alias{crosses}
\alias{mating_plan}
\alias{marker_table}
\alias{read_map}
\title{Crosses, matings and marker effects}
\description{
\code{crosses} predicts the mean, standard deviation and usefulness of the progeny of each pair of
parents. \code{mating_plan} chooses parents by optimal contributions, and pairs them so as to avoid
close relatives. \code{marker_table} gives each marker's effect, and the evidence for it.
}
\usage{
crosses(model, parents, genetic_map = NULL, ..., weights = NULL, directions = NULL)
mating_plan(model, parents, matings, ..., pedigree = NULL, max_use = NULL,
            weights = NULL, directions = NULL)
marker_table(model, genetic_map = NULL)
read_map(source, ...)
}
\arguments{
\item{model}{A fitted model. The first two also take a list of them, or a folder of results.}
\item{parents}{Genotypes with IDs, or their file. For \code{mating_plan}, also a \link{Pedigree}.}
\item{genetic_map, source}{A table or file with the columns \code{marker}, \code{chrom}, and
\code{cM} or \code{pos}.}
\item{matings}{How many to plan.}
\item{pedigree}{Take the coancestries from it, and not from the markers.}
\item{max_use}{The most matings of a parent: one number, or a vector named by ID.}
\item{weights, directions}{An index of several traits, as in \link{select_lines}.}
\item{...}{For \code{crosses}: \code{pairs}, \code{progeny}, \code{selected}, \code{phase},
\code{cm_per_mb}, \code{sex} and \code{top}. For \code{mating_plan}: \code{rate},
\code{coancestry}, \code{candidates} and \code{sex}. See \file{docs/crosses.md}.}
}
\value{
Data frames. \code{mating_plan} returns a list of them: \code{matings}, \code{contributions},
\code{summary} and \code{frontier}.
}
\examples{
\dontrun{
set.seed(1)
X <- matrix(2 * rbinom(6000, 1, 0.4), 60, dimnames = list(paste0("L", 1:60), paste0("m", 1:100)))
model <- fit_model(GBLUP(), X, rowSums(X[, 1:20]) + rnorm(60))
head(crosses(model, X, data.frame(marker = colnames(X), chrom = 1, cM = 1:100)))
mating_plan(model, X, 10, rate = 0.05)
}
}
