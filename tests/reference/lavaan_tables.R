# Recomputes lavaan_tables.json from the syntax and options that it holds. Run from the repository.
library(jsonlite)
library(lavaan)
path <- "tests/reference/lavaan_tables.json"
data <- read.csv("bayesformula/datasets/holzinger_swineford.csv")
lines <- sapply(fromJSON(path, simplifyVector = FALSE), function(case) {
  options <- lapply(case$options, unlist)
  names(options) <- gsub("_", ".", names(options))
  fitter <- if (is.null(options$growth)) "sem" else "growth"
  options$growth <- NULL
  fit <- suppressWarnings(do.call(fitter, c(list(case$syntax, data = data, do.fit = FALSE), options)))
  table <- parTable(fit)
  # f =~ 0 leaves a placeholder, f =~ 0*f.
  rows <- table[table$op != "==" & !(table$op == "=~" & table$lhs == table$rhs), ]
  names <- paste0(rows$lhs, rows$op, rows$rhs, ifelse(rows$group > 1, paste0(".g", rows$group), ""))
  fixed <- rows$free == 0 & !is.na(rows$ustart)
  case$free <- I(names[rows$free > 0])
  case$fixed <- as.list(setNames(rows$ustart[fixed], names[fixed]))
  case$npar <- max(rows$free) - sum(table$op == "==")
  toJSON(case, auto_unbox = TRUE)
})
writeLines(paste0("[\n", paste(lines, collapse = ",\n"), "\n]"), path)
