# %% [markdown]
# # Reaction times from many subjects and items
#
# In a lexical decision task, people hear a string of sounds and say whether it is a word. Are
# words answered sooner, and does it matter how unlike other words the string sounds? Each subject
# answers many items and each item goes to several subjects, so the trials are not independent,
# and the model needs effects for both.
#
# The data here are simulated, in the shape of a sample from the MALD database.

# %%
import pandas as pd

import bayesformula as bf

trials = bf.datasets.load("lexical_decision")
trials[["Subject", "Item", "IsWord", "PhonLev_c", "RT", "ACC"]].head()

# %% [markdown]
# ## The model and its priors
#
# `(IsWord | Subject)` gives each subject an intercept and a word effect, which may be correlated.
# `(1 | Item)` gives each item an intercept. `PhonLev_c` is the item's centred phonological
# distance from other words. Reaction times are positive and skewed, so the family is lognormal.

# %%
formula = "RT ~ IsWord * PhonLev_c + (IsWord | Subject) + (1 | Item)"
defaults = bf.get_prior(formula, trials, family="lognormal")
print(defaults)

# %% [markdown]
# These are brms's defaults. Everything is on the log scale, where an SD of 2.5 would make one
# subject twelve times as slow as another. We know better than that. A prior on a class reaches
# every row beneath it.

# %%
priors = (
    defaults.set("normal(6.9, 0.3)", class_="Intercept", note="typically 550 to 1,800 ms")
    .set("normal(0, 0.1)", class_="b", note="effects under 20%")
    .set("normal(0, 0.15)", class_="sd")
    .set("lkj(2)", class_="cor")
    .set("normal(0, 0.3)", class_="sigma")
)
before = bf.fit(formula, trials, "lognormal", priors, sample_prior="only", seed=1)
figure = before.pp_check("stat", stat="median")

# %% [markdown]
# The median reaction times that these priors expect are all believable.
#
# ## The fit

# %%
fit = before.update(sample_prior="no", progress=False)
print(fit)

# %% [markdown]
# A coefficient is a difference in log time, so `IsWordTRUE` says that words are answered about a
# tenth sooner. `sd(IsWordTRUE)` says how much that advantage varies between subjects. The lines
# below are for a typical subject and item.

# %%
figure = fit.conditional_effects("PhonLev_c:IsWord").plot()

# %% [markdown]
# ## Subjects
#
# `coef` gives each subject's own coefficients, and `ranef` their distances from the average. They
# are drawn towards that average, the more so the less a subject's own trials say.

# %%
fit.coef()["Subject"].xs("IsWordTRUE", level="coef").sort_values("estimate").head().round(3)

# %% [markdown]
# What will the next trial bring? For a subject that we know, and for one that we have not met,
# each with a new word:

# %%
upcoming = pd.DataFrame(
    {"Subject": ["s01", "stranger"], "Item": "new", "IsWord": True, "PhonLev_c": 0.0},
    index=["known subject", "new subject"],
)
fit.predict(upcoming, allow_new_levels=True).round()

# %% [markdown]
# ## Is it the right model?
#
# Data simulated from the fit should look like the data that we have.

# %%
figure = fit.pp_check(group="IsWord")

# %% [markdown]
# Three rivals: a shifted lognormal, which adds a least possible time `ndt`; a model in which the
# spread differs for words; and one that forgets about items. Leave-one-out cross-validation asks
# how well each predicts a trial that it has not seen.

# %%
shared = [bf.prior("normal(0, 0.1)", class_="b"), bf.prior("normal(0, 0.15)", class_="sd")]
options = {"prior": shared, "seed": 1, "progress": False}
rivals = {
    "lognormal": fit,
    "shifted": bf.fit(formula, trials, "shifted_lognormal", **options),
    "spread by word": bf.fit([formula, "sigma ~ IsWord"], trials, "lognormal", **options),
    "no items": bf.fit(
        "RT ~ IsWord * PhonLev_c + (IsWord | Subject)", trials, "lognormal", **options
    ),
}
bf.compare(rivals)[["elpd", "elpd_diff", "dse", "p"]].round(1)

# %% [markdown]
# Read `elpd_diff` against its standard error `dse`. Forgetting the items costs something, while
# the shift and the separate spreads buy nothing. That is as it should be, because these data were
# simulated with item effects, no shift and one spread.
#
# ## Accuracy
#
# Another response needs only another family. `ACC` is text, and its second value in the alphabet,
# "incorrect", would count as the success. So we spell out the one that we mean.

# %%
accuracy = bf.fit(
    'I(ACC == "correct") ~ IsWord + PhonLev_c + (1 | Subject)',
    trials,
    family="bernoulli",
    prior=[bf.prior("normal(0, 1)", class_="b"), bf.prior("normal(0, 1)", class_="sd")],
    seed=1,
    progress=False,
)
accuracy.fixef().round(2)
