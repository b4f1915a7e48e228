# Writes brms_designs.json: the designs that brms builds on a small simulated data set.
# Run from this folder with `Rscript brms_designs.R`.
suppressMessages({library(brms); library(splines); library(MASS)})
set.seed(1)
cells <- expand.grid(a = c("p", "q"), b = c("u", "v", "w"), c = c("k", "l"), stringsAsFactors = FALSE)
d <- cells[c(1:12, sample(12, 6)), ]
n <- nrow(d)
d <- transform(d, y = round(rnorm(n), 2), x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2),
               t = runif(n) > 0.5, g = sample(rep(c(2, 10, 33), 6)))
d$o <- factor(sample(rep(c("low", "mid", "high"), 6)), c("low", "mid", "high"), ordered = TRUE)
rownames(d) <- NULL
beyond <- transform(d[1:3, ], x = c(-2, 5, 14))

formulas <- c(
  "y ~ 0 + t + t:x", "y ~ 0 + I(x > 5)", "y ~ I(g^2) + I(t + t) + I(x**2)", "y ~ o", "y ~ 0 + o",
  "y ~ o * x", "y ~ a:b", "y ~ b %in% a", "y ~ a + b %in% a", "y ~ (a + c)/b", "y ~ a:b + a:c",
  "y ~ x + a + a:x", "y ~ x - - z", "y ~ 0 + a + a:x", "y ~ 0 + a:b", "y ~ 0 + a*b", "y ~ a/x",
  "y ~ a/b/c", "y ~ b*a", "y ~ a*b*c", "y ~ a*b - b:a", "y ~ -1 + x + a", "y ~ 0 + x:a + b",
  "y ~ 0 + x + 1", "y ~ (x + z + a)^2", "y ~ (a + b):(x + z)", "y ~ .", "scale(y) ~ . - g",
  "y ~ 0 + x + Intercept + a", "y ~ 0 + Intercept + a * b", "y ~ scale(x) + I(scale(z)^2)",
  "y ~ scale(x, center = FALSE) + scale(z, scale = F) + scale(g, 2, 4)", "y ~ scale(log(x))",
  "y ~ poly(x, 1)", "y ~ poly(x, 3) * a", "y ~ poly(x, degree = 2, raw = TRUE)",
  "y ~ bs(x, df = 4)", "y ~ bs(x, knots = c(3, 6), degree = 2)", "y ~ splines::bs(x)",
  "y ~ ns(x, 3)", "y ~ ns(x, knots = c(3, 6), Boundary.knots = c(2, 8))", "y ~ ns(x)",
  "y ~ 0 + ns(x, df = 4, intercept = TRUE)", "y ~ log(x, 2) + log1p(x) + sqrt(x) + exp(-z)",
  "y ~ I(x - mean(x)) + I(z / sd(z)) + I(x > median(x))", "y ~ I(-z^2) + I(2^-x) + I(g %% 3)",
  "y ~ I(x * 0.50) + I(x / 100000) + I(x + 1e3) + I(x - 0.0001)", "y ~ sin(2 * pi * x / 12)",
  "y ~ factor(g) + as.factor(t)", "y ~ ordered(g)", "y ~ factor(b, levels = c('w', 'u', 'v'))",
  "y ~ relevel(factor(b), ref = 'v')", "y ~ relevel(factor(g), 3)", "y ~ C(factor(b), sum)",
  "y ~ C(factor(b), contr.helmert) + C(factor(g), poly)", "y ~ C(factor(b), contr.sdif)",
  "y ~ C(factor(b), contr.SAS) + C(o, treatment)", "y ~ C(factor(a), sum) * x",
  "y ~ ifelse(a == 'p', 0.5, -0.5) + ifelse(z > 0, 'up', 'down')", "y ~ I(b %in% c('u', 'w'))",
  "y ~ I(o >= 'mid') + I(!t & x < 7)", "y ~ as.numeric(o) + as.integer(x) + as.numeric(t)",
  "y ~ cut(x, 3)", "y ~ cut(x, c(0, 4, 6, Inf), right = FALSE)", "y ~ pmax(x - 5, 0) + round(z, 1)",
  "y ~ x + offset(log(x)) + offset(z)", "y ~ x + (a:x + x | g)", "y ~ (0 + b | g) + (x | c)",
  "y ~ (1 | g/a)", "y ~ (x | a + g)", "y ~ (1 | b:g)", "y ~ x + 1 | g", "y ~ (x | gr(g))"
)

describe <- function(text) {
  formula <- as.formula(text)
  # brms takes `F`, `pi` and the names of contrasts for columns, so R itself encodes those.
  if (grepl("= F\\)|pi|C\\(", text)) {
    made <- list(X = model.matrix(formula, d))
    colnames(made$X) <- brms:::rename(colnames(made$X))
  } else {
    made <- suppressWarnings(standata(formula, d))
  }
  case <- list(id = text, names = I(colnames(made$X)), matrix = unname(unclass(made$X)[, , drop = FALSE]))
  if (!is.null(made$offsets)) case$offset <- as.vector(made$offsets)
  if (grepl("(bs|ns|poly)\\(x", text)) {
    terms <- terms(model.frame(formula, d))
    case$beyond <- unname(suppressWarnings(model.matrix(terms, rbind(beyond, d)))[1:3, ])
  }
  if (grepl("|", text, fixed = TRUE)) {
    effects <- brm(formula, d, empty = TRUE, backend = "mock")$ranef
    case$groups <- lapply(seq_len(nrow(effects)), function(i) with(effects[i, ], list(
      group = group, coef = coef, values = as.vector(made[[paste0("Z_", id, "_", cn)]]),
      levels = attr(effects, "levels")[[group]], index = as.vector(made[[paste0("J_", id)]])
    )))
  }
  as.character(jsonlite::toJSON(case, digits = I(12), auto_unbox = TRUE))
}

writeLines(c("[", paste(sapply(formulas, describe), collapse = ",\n"), "]"), "brms_designs.json")
write.csv(d, "brms_designs.csv", row.names = FALSE)
