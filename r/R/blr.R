# BLR, the older interface, spelled as a call of BGLR.

BLR <- function(y, XF = NULL, XR = NULL, XL = NULL, GF = NULL, prior = NULL, nIter = 1100,
                burnIn = 100, thin = 10, thin2 = NULL, saveAt = "", minAbsBeta = NULL,
                weights = NULL, ...) {
  variance <- function(name) list(df0 = prior[[name]][["df"]], S0 = prior[[name]][["S"]])
  A <- GF[["A"]]
  group <- if (is.null(GF[["ID"]])) seq_len(NROW(A)) else GF[["ID"]]
  if (!is.null(A) && !(is.numeric(group) && all(group %in% seq_len(nrow(A))))) {
    fail("GF$ID must hold row numbers of GF$A.")
  }
  terms <- Filter(length, list(
    F = if (!is.null(XF)) list(X = XF, model = "FIXED"),
    R = if (!is.null(XR)) c(list(X = XR, model = "BRR"), variance("varBR")),
    L = if (!is.null(XL)) c(list(X = XL, model = "BL"), lasso_prior(prior[["lambda"]])),
    U = if (!is.null(A)) c(list(K = A[group, group], model = "RKHS"), variance("varU"))
  ))
  residual <- variance("varE")
  fit <- BGLR(y, ETA = unname(terms), nIter = nIter, burnIn = burnIn, thin = thin, saveAt = saveAt,
              S0 = residual$S0, df0 = c(residual$df0, 5)[1], weights = weights, ...)

  term <- stats::setNames(as.list(fit$ETA), names(terms))
  first <- match(seq_len(NROW(A)), group)
  fields <- Filter(length, list(
    bF = term$F$b, SD.bF = term$F$SD.b,
    bR = term$R$b, SD.bR = term$R$SD.b, varBR = term$R$varB, varBr = term$R$varB,
    bL = term$L$b, SD.bL = term$L$SD.b, tau2 = term$L$tau2, lambda = term$L$lambda,
    u = term$U$u[first], SD.u = term$U$SD.u[first], varU = term$U$varU, prior = prior
  ))
  fit[names(fields)] <- fields
  fit
}

lasso_prior <- function(lambda) {
  if (identical(tolower(lambda[["type"]]), "fixed")) {
    return(list(type = "FIXED", lambda = lambda[["value"]]))
  }
  type <- if (is.null(lambda[["shape1"]])) "gamma" else "beta"
  c(list(type = type, lambda = lambda[["value"]]), lambda[!names(lambda) %in% c("type", "value")])
}
