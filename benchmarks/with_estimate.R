# Measurements of a maximum-likelihood estimate with its standard errors: lavaan's for a latent
# model, ordinal's for a cumulative one, and otherwise lme4's.
data <- read.csv(job$csv)
for (name in all.vars(as.formula(if (is.null(job$sem)) job$formula else "~ 1"))) {
  if (grepl(sprintf("\\| %s\\)", name), job$formula)) data[[name]] <- factor(data[[name]])
}

estimated <- function() {
  if (!is.null(job$sem)) {
    missing <- if (anyNA(data)) "ml" else "listwise"
    std_lv <- isTRUE(job$sem$std_lv)
    return(lavaan::cfa(job$formula, data, std.lv = std_lv, missing = missing, cluster = job$sem$cluster))
  }
  formula <- as.formula(job$formula)
  switch(job$family,
    gaussian = lme4::lmer(formula, data),
    cumulative = ordinal::clmm(formula, transform(data, y = ordered(y))),
    lme4::glmer(formula, data, family = if (job$family == "bernoulli") "binomial" else job$family)
  )
}

fits <- function() {
  package <- if (!is.null(job$sem)) "lavaan" else if (job$family == "cumulative") "ordinal" else "lme4"
  loadNamespace(package)
  seconds <- typical_seconds(function() fit <<- estimated())
  if (package == "lavaan") {
    rows <- subset(lavaan::parameterEstimates(fit), op == "=~" & se > 0)
    if (!is.null(rows$level)) rows <- subset(rows, level == 1)
    table <- cbind(rows$est, rows$se)
    rownames(table) <- paste0(rows$lhs, rows$op, rows$rhs)
  } else {
    table <- coef(summary(fit))
    table <- table[!grepl("[(|]", rownames(table)), , drop = FALSE]
    rownames(table) <- paste0("b_", rownames(table))
  }
  list(seconds = seconds, package = package, summary = asplit(table[, 1:2, drop = FALSE], 1))
}
