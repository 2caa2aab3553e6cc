# Writes this folder's fits with BGLR 1.1.4, on simulated data. Run it here: Rscript make.R
set.seed(1)
X <- matrix(rbinom(40 * 15, 2, 0.4), 40, dimnames = list(sprintf("%03d", 1:40), paste0("m", 1:15)))
sex <- factor(rep(c("F", "M"), 20))
y <- X[, 2] - X[, 5] + (sex == "M") + rnorm(40)
write.csv(data.frame(id = rownames(X), X), "markers.csv", row.names = FALSE)

fit <- BGLR::BGLR(
  y, ETA = list(list(X = X, model = "BayesB", saveEffects = TRUE, storageMode = "single")),
  nIter = 6000, burnIn = 1000, thin = 20, saveAt = "./one_", verbose = FALSE
)
saveRDS(fit, "one.rds")

y[c(3, 7)] <- NA
ETA <- list(
  sex = list(~ relevel(ref = "F", sex), model = "FIXED"),
  list(X = X[, 1:8], model = "BL"),
  list(K = tcrossprod(X[, 9:15]) / 7, model = "RKHS")
)
several <- BGLR::BGLR(
  y, ETA = ETA, weights = rep(c(1, 1.5), each = 20),
  nIter = 6000, burnIn = 1000, thin = 40, saveAt = "several_", verbose = FALSE
)
scores <- BGLR::BGLR(
  cut(y[!is.na(y)], 3, c("low", "mid", "high")), "ordinal",
  ETA = list(list(X = X[!is.na(y), ], model = "BRR")),
  nIter = 6000, burnIn = 1000, saveAt = file.path(tempdir(), "scores_"), verbose = FALSE
)
scores$saveAt <- scores$ETA[[1]]$NamefileOut <- "scores_"
save(several, scores, file = "others.RData")
