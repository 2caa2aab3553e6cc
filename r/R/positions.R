# KRMM and BGLR match rows by position, so their arguments go to Python without row names.

positional_vector <- function(x, name) {
  if (NCOL(x) > 1) fail(paste0(name, " must be a vector, but has ", NCOL(x), " columns."))
  if (is.data.frame(x)) x <- x[[1]]
  if (is.factor(x)) unname(x) else as.vector(x)
}

# Column names stay where they can identify markers. A matrix is not copied.
positional_matrix <- function(x) {
  if (is.null(x)) return(NULL)
  if (inherits(x, "krmmpy_genotypes")) return(x)
  x <- as.matrix(x)
  columns <- colnames(x)
  if (anyNA(columns) || anyDuplicated(columns)) columns <- NULL
  structure(list(values = x, columns = columns), class = "krmmpy_unlabelled")
}

warn_of_order <- function(y, x, name) {
  ours <- row_ids(y)
  theirs <- row_ids(x)
  if (length(ours) && length(ours) == length(theirs) && !identical(ours, theirs) &&
        setequal(ours, theirs)) {
    warning(warningCondition(paste0(
      "The response and ", name, " name the same lines in different orders. ",
      "Rows are matched by position, as in KRMM and BGLR."
    ), class = "krmmpy_note"))
  }
}

# Without names. A 1 x 1 matrix, as var() and crossprod() give, is its number.
bare <- function(x) {
  if (length(dim(x)) == 2) x <- as.matrix(x)
  if (length(x) == 1 && is.atomic(x)) as.vector(x) else unname(x)
}
