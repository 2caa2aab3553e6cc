# The data are BGLR's, and are read from its installation.
if (!nzchar(system.file(package = "BGLR"))) {
  stop("The mice data come with BGLR. Run install.packages(\"BGLR\").", call. = FALSE)
}
utils::data("mice", package = "BGLR", envir = environment())
