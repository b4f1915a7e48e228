# %% [markdown]
# # Weighing theories against each other
#
# A theory seldom says only that some groups differ. It says which is largest, or that two are
# about the same. Such statements can be weighed directly, all from one fit.
#
# The data here are simulated: recall scores after four ways of studying, 25 people each.

# %%
import numpy as np
import pandas as pd

import bayesformula as bf

rng = np.random.default_rng(11)
truth = {"read": 50, "reread": 51, "explain": 57, "quiz": 63}
study = pd.DataFrame({"method": np.repeat(list(truth), 25)})
study["recall"] = study["method"].map(truth) + rng.normal(0, 10, 100)
study.groupby("method", sort=False)["recall"].agg(["mean", "std"]).round(1)

# %% [markdown]
# ## One fit, with the same prior for every group
#
# `0 + method` gives each group its own mean. One prior for all four makes every order equally
# likely beforehand, so no theory starts with an advantage.

# %%
priors = [bf.prior("normal(55, 10)", class_="b", note="scores of about 35 to 75")]
fit = bf.fit("recall ~ 0 + method", study, prior=priors, seed=1, progress=False)

# %% [markdown]
# ## Three theories
#
# The first says that method does not matter. The second says that only time on task does, so that
# anything beats reading once. The third says that rereading adds nothing, explaining helps, and
# quizzing helps most. A level's name stands for its mean.

# %%
theories = fit.hypothesis(
    """
    read = reread = explain = quiz;
    read < reread = explain = quiz;
    read = reread < explain < quiz
    """
)
print(theories)

# %% [markdown]
# *Complexity* is how much of the prior agrees with a theory, and *fit* is how much of the
# posterior does. Their ratio, `BF.u`, is the Bayes factor against a model with no constraints. A
# theory earns a large one by being both specific and right. The complement, "none of these",
# guards against choosing the best of a bad set.
#
# The plot shows what the data did to each difference.

# %%
figure = theories.plot()

# %% [markdown]
# ## About equal
#
# Few people believe that two means are exactly equal. If three points is too little to matter,
# say so.

# %%
print(fit.hypothesis("abs(reread - read) < 3"))

# %% [markdown]
# ## How much does the prior matter?
#
# For an ordering, hardly at all. For an equality it matters a great deal: a wide prior predicts
# large differences, so small ones look like support for no difference. Report a range of widths
# that you could defend.

# %%
widths = fit.hypothesis("read = reread; (read, reread) < explain < quiz").sensitivity()
print(widths)
figure = widths.plot()

# %% [markdown]
# With no prior in mind, a default can be built from a small part of the data. `"cpp"` trains one
# on minimal samples, and `"bain"` and `"bfpack"` follow those R packages.

# %%
text = "read = reread < explain < quiz"
pd.Series(
    {
        prior: fit.hypothesis(text, prior=prior).to_frame()["bf_unconstrained"].iloc[0]
        for prior in ("fit", "cpp", "bain", "bfpack")
    },
    name="Bayes factor",
).round(1)

# %% [markdown]
# ## Latent models
#
# The same call takes an SEM's names. In Holzinger and Swineford's tests, are the three verbal
# tests about equally good indicators? And is visual ability closer to verbal ability than speed
# is? `std()` gives standardised loadings and correlations.

# %%
tests = bf.datasets.load("holzinger_swineford")
model = """
Visual =~ x1 + x2 + x3
Verbal =~ x4 + x5 + x6
Speed =~ x7 + x8 + x9
"""
cfa = bf.fit(model, tests, seed=1, progress=False)
alike = "-0.1 < (std(Verbal=~x5) - std(Verbal=~x4), std(Verbal=~x6) - std(Verbal=~x4)) < 0.1"
closer = "std(Visual~~Verbal) > std(Speed~~Verbal)"
pd.concat([cfa.hypothesis(text).to_frame().head(1) for text in (alike, closer)]).round(3)

# %% [markdown]
# ## Two different models
#
# Models that are not special cases of one fit are compared by their marginal likelihoods. Here
# three factors meet one. This Bayes factor depends on every prior in both models.

# %%
single = bf.fit(
    "Ability =~ x4 + x1 + x2 + x3 + x5 + x6 + x7 + x8 + x9", tests, seed=1, progress=False
)
bf.bayes_factor(cfa, single)
