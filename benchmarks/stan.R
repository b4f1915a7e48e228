# Times brms's own Stan program, or cfa.stan, on CmdStan. Usage: Rscript stan.R JOB.json
# brm() is not called because conda-forge's rstan, which it needs, does not load.
began <- Sys.time()
job <- jsonlite::fromJSON(commandArgs(TRUE)[1])
since <- function(time) as.numeric(Sys.time() - time, units = "secs")
suppressMessages(library(cmdstanr))
set.seed(1)

if (is.null(job$stan_data)) {
  data <- read.csv(job$csv)
  formula <- as.formula(job$formula)
  family <- brms::brmsfamily(job$family)
  file <- write_stan_file(brms::stancode(formula, data, family), dir = job$folder)
  inputs <- lapply(brms::standata(formula, data, family), unclass)
  init <- NULL
  wanted <- "^(b|b_Intercept|sd_[0-9]+|cor_[0-9]+|sigma|shape)$"
} else {
  file <- file.path(job$folder, "cfa.stan")
  file.copy(job$stan_file, file)
  inputs <- job$stan_data
  # From random values a chain may settle on mirrored loadings, which would flatter us.
  init <- function() {
    start <- list(loading = runif(inputs$p - inputs$k, 0.7, 1.1), size = runif(inputs$k, 0.6, 1),
                  sigma = runif(inputs$p, 0.6, 1), L = diag(inputs$k))
    if (inputs$minor) c(start, list(rmse = array(0.05), z = numeric(choose(inputs$p, 2)))) else start
  }
  wanted <- "^(loading|size|variance|R|rmse)$"
}
model <- cmdstan_model(file, quiet = TRUE)
fit <- model$sample(inputs, chains = 4, parallel_chains = job$cores, seed = 1, refresh = 0, init = init,
                    output_dir = job$folder, show_messages = FALSE, show_exceptions = FALSE)
declared <- model$variables()
names <- grep(wanted, c(names(declared$parameters), names(declared$generated_quantities)), value = TRUE)
draws <- fit$draws(intersect(names, fit$metadata()$stan_variables))
summary <- posterior::summarise_draws(draws, "mean", "sd", "ess_bulk")
summary <- summary[!is.na(summary$ess_bulk) & summary$sd > 1e-9, ]
result <- list(first = since(began), seconds = fit$time()$total, ess = min(summary$ess_bulk),
               summary = summary, columns = I(as.character(colnames(inputs$X))),
               version = paste("brms", packageVersion("brms"), "and CmdStan", cmdstan_version()))
jsonlite::write_json(result, job$output, auto_unbox = TRUE, digits = NA)
