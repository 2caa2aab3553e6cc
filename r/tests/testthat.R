library(testthat)
library(krmmpy)

test_check("krmmpy")
