# Prints the median seconds of refund::fpca.sc, with variances, on visits moved to 51 times.
suppressMessages(library(refund))
visits <- read.csv(commandArgs(trailingOnly = TRUE)[1])
wide <- matrix(NA_real_, max(visits$id) + 1, 51)
wide[cbind(visits$id + 1, visits$cell)] <- visits$value
seconds <- c()
while (sum(seconds) < 3) {
  seconds <- c(seconds, system.time(fpca.sc(Y = wide, var = TRUE))[["elapsed"]])
}
cat(median(seconds))
