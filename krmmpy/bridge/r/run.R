# The one entrance from Python. It loads the packages, calls a function in an empty folder, and
# returns any error or warning as data.
run <- function(request) {
  packages <- as.character(request$packages)
  for (package in packages) {
    problem <- load_problem(package)
    if (!is.null(problem)) return(list(unusable = c(package, problem)))
  }
  dir.create(folder <- tempfile())
  before <- setwd(folder)
  on.exit({
    for (left in setdiff(getAllConnections(), 0:2)) close(getConnection(left))
    setwd(before)
    unlink(folder, recursive = TRUE)
  })
  set.seed(request$seed)
  warnings <- character()
  keep <- function(warning) {
    warnings <<- c(warnings, conditionMessage(warning))
    invokeRestart("muffleWarning")
  }
  tryCatch({
    start <- Sys.time()
    value <- withCallingHandlers(do.call(request$name, request$arguments), warning = keep)
    list(
      value = value,
      seconds = if (is.null(attr(value, "seconds"))) since(start) else attr(value, "seconds"),
      warnings = warnings,
      versions = c(as.character(getRversion()), vapply(packages, getNamespaceVersion, ""))
    )
  }, error = function(error) list(error = conditionMessage(error)))
}

since <- function(start) as.numeric(Sys.time() - start, units = "secs")

# NULL if the package loads, NA if it is not installed, and otherwise R's message.
load_problem <- function(package) {
  if (!nzchar(system.file(package = package))) return(NA_character_)
  tryCatch({
    loadNamespace(package)
    NULL
  }, error = conditionMessage)
}

about <- function(...) {
  list(home = R.home(), libraries = .libPaths(), globals = ls(globalenv()))
}
