# glmnet, at its default tolerance, kept from ending the path early. PeerProcess describes what it is asked and answers.

suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)
families <- c(squared = "gaussian", logistic = "binomial", multinomial = "multinomial", poisson = "poisson")

load_problem <- function(folder) {
  doubles <- function(name) readBin(file.path(folder, name), "double", file.size(file.path(folder, name)) / 8)
  problem <- jsonlite::fromJSON(file.path(folder, "problem.json"))
  for (name in c("x", "y", "lambdas", "folds")) problem[[name]] <- doubles(name)
  if (file.exists(file.path(folder, "indptr"))) {
    problem$x <- sparseMatrix(
      i = doubles("indices"), p = doubles("indptr"), x = problem$x, dims = problem$shape, index1 = FALSE
    )
  } else {
    dim(problem$x) <- problem$shape
  }
  problem
}

fit_path <- function(problem, x, y, setting) {
  l1 <- problem$alpha
  l2 <- 2 * (1 - problem$alpha)
  if (problem$loss == "squared") {
    l1 <- l1 / 2
    l2 <- l2 / 2 * sqrt(mean((y - mean(y))^2))
  }
  glmnet(x, y, families[[problem$loss]],
    alpha = l1 / (l1 + l2), lambda = problem$lambdas * (l1 + l2), type.gaussian = setting
  )
}

# Unlike cv.glmnet, this needs no parallel back end, and runs the full fit beside the folds.
cross_validate <- function(problem, setting) {
  task <- function(fold) {
    if (is.na(fold)) return(fit_path(problem, problem$x, problem$y, setting))
    held_out <- problem$folds == fold
    path <- fit_path(problem, problem$x[!held_out, ], problem$y[!held_out], setting)
    eta <- predict(path, problem$x[held_out, ])
    y <- problem$y[held_out]
    colSums(if (problem$loss == "squared") (y - eta)^2 else log1p(exp(eta)) - y * eta)
  }
  results <- parallel::mclapply(c(NA, unique(problem$folds)), task, mc.cores = parallel::detectCores())
  stopifnot(vapply(results[-1], is.numeric, TRUE))
  results[[1]]
}

solution_entries <- function(path) {
  betas <- if (is.list(path$beta)) path$beta else list(path$beta)
  intercepts <- matrix(path$a0, nrow = length(betas))
  do.call(rbind, lapply(seq_along(betas), function(output) {
    model <- function(position) (position - 1) * length(betas) + output - 1
    nonzero <- summary(betas[[output]])
    rbind(
      cbind(model(seq_len(ncol(intercepts))), 0, intercepts[output, ]),
      cbind(model(nonzero$j), nonzero$i, nonzero$x)
    )
  }))
}

requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  words <- strsplit(line, "\t")[[1]]
  problem <- load_problem(words[1])
  cat("loaded\n")
  start <- Sys.time()
  path <- if (length(problem$folds)) {
    cross_validate(problem, words[2])
  } else {
    fit_path(problem, problem$x, problem$y, words[2])
  }
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  writeBin(as.vector(t(solution_entries(path))), file.path(words[1], "solution"))
  cat(seconds, "\n")
}
