# JAGS's reading of each program in a folder: Rscript evaluate.R FOLDER COUNT.
# Program k is k.bug, with k.data.R, k.state.R, k.joined.R (both together) and k.nodes. The answer goes to k.out,
# a line for each array: its name and its values, first index fastest.
suppressMessages(library(rjags))
load.module("dic", quiet = TRUE)
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])

read_values <- function(file) {
  values <- new.env()
  sys.source(file, values)
  lapply(as.list(values), function(value) value + 0)  # c(NA) is logical
}

start <- function(number, data, inits) {
  inits <- c(inits, list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = 1))
  suppressWarnings(jags.model(paste0(number, ".bug"), data, inits, n.adapt = 0, quiet = TRUE))
}

evaluate <- function(number) {
  part <- function(kind) read_values(paste0(number, ".", kind, ".R"))
  start(number, part("data"), part("state"))  # which fails if JAGS refuses the program as a user would give it
  # With every stochastic node observed, an update moves nothing, and the deviance is that of the joint density.
  frozen <- start(number, part("joined"), list())
  nodes <- c("deviance", readLines(paste0(number, ".nodes")))
  values <- jags.samples(frozen, nodes, 1, progress.bar = "none")
  paste(names(values), vapply(values, function(value) paste(sprintf("%.17g", value), collapse = " "), ""))
}

for (number in seq_len(as.integer(arguments[2]))) {
  lines <- tryCatch(evaluate(number), error = function(error) c("#refused", conditionMessage(error)))
  writeLines(lines, paste0(number, ".out"))
}
