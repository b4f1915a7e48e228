# Measurements of cfa.stan on CmdStan.
suppressMessages(library(cmdstanr))

fits <- function() {
  file <- file.path(job$folder, "cfa.stan")
  file.copy("benchmarks/cfa.stan", file)
  inputs <- job$stan_data
  # From random values a chain may settle on mirrored loadings, which would flatter us.
  init <- function() {
    start <- list(loading = runif(inputs$p - inputs$k, 0.7, 1.1), size = runif(inputs$k, 0.6, 1),
                  sigma = runif(inputs$p, 0.6, 1), L = diag(inputs$k))
    if (inputs$minor) c(start, list(rmse = array(0.05), z = numeric(choose(inputs$p, 2)))) else start
  }
  fit <- cmdstan_model(file, quiet = TRUE)$sample(
    inputs, chains = 4, parallel_chains = job$cores, seed = 1, refresh = 0, init = init,
    output_dir = job$folder, show_messages = FALSE, show_exceptions = FALSE
  )
  wanted <- intersect(c("loading", "size", "variance", "R", "rmse"), fit$metadata()$stan_variables)
  result <- described(fit$draws(wanted))
  c(result, first = since(began), seconds = fit$time()$total)
}
