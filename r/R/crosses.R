# From a fitted model to crosses and matings.

read_map <- function(source, ...) python("read_map", list(as_source(source)), list(...))

marker_table <- function(model, genetic_map = NULL) {
  python("marker_table", list(model), list(genetic_map = as_source(genetic_map)))
}

as_parents <- function(parents) {
  if (is.character(parents) && !is.matrix(parents)) return(as_source(parents))
  if (is.null(row_ids(parents))) fail("Give the parents' IDs as their row names.")
  as_lines(parents)
}

crosses <- function(model, parents, genetic_map = NULL, ..., weights = NULL, directions = NULL) {
  options <- c(list(genetic_map = as_source(genetic_map)), index_options(weights, directions))
  python("crosses", list(as_source(model), as_parents(parents)), c(options, list(...)))
}

mating_plan <- function(model, parents, matings, ..., pedigree = NULL, max_use = NULL,
                        weights = NULL, directions = NULL) {
  if (!is.null(names(max_use))) max_use <- as.list(max_use) # one named number is not for all
  options <- c(list(pedigree = as_source(pedigree), max_use = max_use),
               index_options(weights, directions), list(...))
  plan <- python("mating_plan", list(as_source(model), as_parents(parents), matings), options)
  plan[c("summary", "frontier")] <- lapply(plan[c("summary", "frontier")], as.data.frame)
  plan
}

print.krmmpy_plan <- function(x, ...) print.krmmpy_lines(x)
