# One measurement of an R peer, in a process of its own. Usage: Rscript worker.R JOB.json
began <- Sys.time()
job <- jsonlite::fromJSON(commandArgs(TRUE)[1])
since <- function(time) as.numeric(Sys.time() - time, units = "secs")
set.seed(1)

timed <- function(call) {
  start <- Sys.time()
  call()
  since(start)
}

# As in worker.py.
typical_seconds <- function(call) {
  first <- timed(call)
  if (first > 30) first else median(replicate(if (first > 3) 1 else 5, timed(call)))
}

described <- function(draws) {
  rows <- posterior::summarise_draws(draws, "mean", "sd", "ess_bulk")
  rows <- rows[!is.na(rows$ess_bulk) & rows$sd > 1e-9, ]
  summary <- setNames(Map(c, as.numeric(rows$mean), as.numeric(rows$sd)), rows$variable)
  list(summary = summary, ess = min(as.numeric(rows$ess_bulk)))
}

source(paste0("benchmarks/with_", job$tool, ".R"))
result <- get(job$task)()
peak <- grep("VmHWM", readLines("/proc/self/status"), value = TRUE)
result$megabytes <- as.numeric(gsub("\\D", "", peak)) / 1024
jsonlite::write_json(result, job$output, auto_unbox = TRUE, digits = NA)
