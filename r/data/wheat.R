# The data are BGLR's, and are read from its installation.
if (!nzchar(system.file(package = "BGLR"))) {
  stop("The wheat data come with BGLR. Run install.packages(\"BGLR\").", call. = FALSE)
}
utils::data("wheat", package = "BGLR", envir = environment())
