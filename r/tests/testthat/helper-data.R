population <- function(n = 60, p = 40, seed = 1) {
  set.seed(seed)
  names <- list(sprintf("L%03d", seq_len(n)), paste0("m", seq_len(p)))
  X <- matrix(rbinom(n * p, 2, 0.4), n, dimnames = names)
  list(X = X, y = 10 + drop(X %*% rnorm(p, sd = 0.3)) + rnorm(n))
}

d <- population()
X <- d$X
y <- d$y

quietly <- function(code) suppressWarnings(code, classes = "krmmpy_note")

short_bglr <- function(..., nIter = 200, saveAt = NULL) {
  BGLR(..., nIter = nIter, burnIn = 50, saveAt = saveAt, verbose = FALSE)
}

new_folder <- function() {
  dir.create(folder <- tempfile())
  folder
}

in_new_process <- function(code, ...) {
  script <- tempfile(fileext = ".R")
  writeLines(c("library(krmmpy)", deparse(substitute(code))), script)
  libraries <- paste0("R_LIBS=", shQuote(paste(.libPaths(), collapse = .Platform$path.sep)))
  rscript <- file.path(R.home("bin"), "Rscript")
  system2(rscript, shQuote(c(script, ...)), stdout = TRUE, stderr = TRUE,
          env = c(libraries, "R_TESTS="))
}

# The same call in Python, on values that reticulate converts without harm.
kp <- function() reticulate::import("krmmpy")
