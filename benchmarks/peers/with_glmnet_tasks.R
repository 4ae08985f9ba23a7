# glmnet's multitask lasso path, at its default tolerance. PeerProcess describes what it is asked and answers.

suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)

# One of an npz's arrays of doubles, which numpy wrote row by row.
read_array <- function(folder, name) {
  file <- unz(file.path(folder, "arrays.npz"), paste0(name, ".npy"), "rb")
  on.exit(close(file))
  readBin(file, "raw", 8)
  header <- rawToChar(readBin(file, "raw", readBin(file, "integer", size = 2)))
  shape <- as.integer(strsplit(sub(".*'shape': \\(([0-9, ]*)\\).*", "\\1", header), ",")[[1]])
  matrix(readBin(file, "double", prod(shape)), nrow = shape[1], byrow = TRUE)
}

requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  folder <- strsplit(line, "\t")[[1]][1]
  arrays <- sapply(c("x", "y", "lambdas"), read_array, folder = folder, simplify = FALSE)
  cat("loaded\n")
  start <- Sys.time()
  path <- glmnet(arrays$x, arrays$y, "mgaussian", lambda = arrays$lambdas[, 1] / 2)
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  coefficients <- simplify2array(lapply(path$beta, as.matrix))
  writeBin(as.vector(aperm(coefficients, c(1, 3, 2))), file.path(folder, "solution"))
  cat(seconds, "\n")
}
