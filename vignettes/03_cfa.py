# %% [markdown]
# # Confirmatory factor analysis
#
# We start with simulated data, where the truth is known, and then fit a classic real data set,
# where the model is not quite right.
#
# ## Simulating a questionnaire
#
# Two traits correlate at 0.4, and three items measure each. The numbers before the items are their
# loadings, and each item's residual variance brings its total to 1.

# %%
import bayesformula as bf

truth = """
    worry =~ 0.8*w1 + 0.7*w2 + 0.6*w3
    gloom =~ 0.8*g1 + 0.7*g2 + 0.6*g3
    worry ~~ 0.4*gloom
    w1 ~~ 0.36*w1; w2 ~~ 0.51*w2; w3 ~~ 0.64*w3
    g1 ~~ 0.36*g1; g2 ~~ 0.51*g2; g3 ~~ 0.64*g3
"""
answers = bf.simulate(truth, 1000, seed=1)
answers.corr().round(2)

# %% [markdown]
# ## The model and its priors
#
# The model is the same syntax without the numbers. A factor has no units of its own, so
# `std_lv=True` gives each a variance of 1. It has no direction either: the table shows that each
# first loading is kept positive.

# %%
model = bf.SEM("worry =~ w1 + w2 + w3; gloom =~ g1 + g2 + g3", std_lv=True)
table = bf.get_prior(model, answers)
table

# %% [markdown]
# The defaults let a loading be negative, or far larger than its item's SD. We wrote these items to
# point the same way, and they have SDs near 1, so we can say more. A prior-only fit shows the
# correlations between items that our priors expect.

# %%
table = table.set("normal(0.6, 0.3)", class_="loading").set("lkj(2)", class_="cor")
before = bf.fit(model, answers, prior=table, sample_prior="only", seed=1)
figure = before.pp_check("correlations")

# %% [markdown]
# Items of one trait are expected to correlate positively, and items of different traits either way.
#
# ## The fit

# %%
fit = bf.fit(model, answers, prior=table, seed=1, progress=False)
fit

# %% [markdown]
# The estimates are close to the values that made the data. `ppp` is the chance that data from the
# model would fit it worse than ours does; a true model seldom gives a value near 0.

# %%
fit.fit_indices().round(3)

# %% [markdown]
# Factor scores come back with the data's index, ready to join to it. Three items say only so much
# about one person, as the posterior SDs show.

# %%
fit.factor_scores().join(fit.factor_scores(kind="sd").add_suffix("_sd")).head().round(2)

# %% [markdown]
# ## Real data
#
# Holzinger and Swineford gave 301 pupils tests of visual ability, verbal ability and speed. Without
# options we can pass the syntax itself. Each factor then takes the units of its first test.

# %%
pupils = bf.datasets.load("holzinger_swineford")
abilities = """
    visual =~ x1 + x2 + x3
    verbal =~ x4 + x5 + x6
    speed =~ x7 + x8 + x9
"""
simple = bf.fit(abilities, pupils, seed=1, progress=False)
simple.fit_indices().round(3)

# %% [markdown]
# This model does not account for the data. The residual covariances show where it falls short.

# %%
figure = simple.residuals().plot()

# %% [markdown]
# `x9`, telling straight from curved capitals at speed, shares more with the visual tests than the
# model allows. That is plausible, so we let it load on both factors. The change came from looking
# at the data, so it needs confirming in a new sample.

# %%
revised = bf.fit(abilities + "visual =~ x9", pupils, seed=1, progress=False)
bf.compare({"simple": simple, "revised": revised})[["elpd", "elpd_diff", "dse"]].round(1)

# %%
figure = revised.path_diagram(standardized=True)
