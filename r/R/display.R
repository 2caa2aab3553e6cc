# What the print, summary and plot methods share.

print_fields <- function(fields) {
  for (name in names(fields)) {
    value <- utils::head(fields[[name]], 10)
    text <- trimws(paste(names(value), vapply(value, format, "", digits = 4)))
    cat("  ", name, ": ", paste(text, collapse = ", "), "\n", sep = "")
  }
}

new_summary <- function(object, parts) {
  structure(parts, heading = utils::capture.output(print(object)), class = "krmmpy_summary")
}

print.krmmpy_summary <- function(x, digits = 4, ...) {
  writeLines(attr(x, "heading"))
  for (name in names(x)) {
    cat("\n", gsub("_", " ", name), ":\n", sep = "")
    print(x[[name]], digits = digits, quote = FALSE)
  }
  invisible(x)
}

# The caller's graphical parameters override the defaults.
plot_with <- function(.x, .y, .defaults, ...) {
  do.call(graphics::plot, c(list(.x, .y), utils::modifyList(.defaults, list(...))))
}
