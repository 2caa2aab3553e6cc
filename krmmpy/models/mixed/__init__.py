"""What GBLUP and RKHS share: the REML estimator, and the predictors that its solvers leave."""
