"""A first analysis: reaction times, then a factor model. Plots are saved in output/."""

from pathlib import Path

import bayesformula as bf

output = Path("output")
output.mkdir(exist_ok=True)

# Reaction times over ten days of restricted sleep (Belenky and others, 2003).
sleep = bf.datasets.load("sleepstudy")
formula = "Reaction ~ Days + (Days | Subject)"
table = (
    bf.get_prior(formula, sleep, family="lognormal")
    .set("normal(5.7, 0.3)", class_="Intercept", note="typically 170 to 540 ms")
    .set("normal(0, 0.05)", class_="b", note="under 10% a day")
    .set("normal(0, 0.2)", class_="sd")
    .set("normal(0, 0.03)", class_="sd", coef="Days", group="Subject")
    .set("normal(0, 0.2)", class_="sigma")
)
print(table, end="\n\n")

before = bf.fit(formula, sleep, "lognormal", prior=table, sample_prior="only", seed=1)
before.conditional_effects("Days").plot().savefig(output / "reaction_prior.png")

after = before.update(sample_prior="no")
print(after, end="\n\n")
after.conditional_effects("Days").plot().savefig(output / "reaction_posterior.png")
after.pp_check().savefig(output / "reaction_check.png")

# Nine mental tests (Holzinger and Swineford, 1939), through the same calls.
tests = bf.datasets.load("holzinger_swineford")
cfa = """
    Visual =~ x1 + x2 + x3
    Verbal =~ x4 + x5 + x6
    Speed  =~ x7 + x8 + x9
"""
table = bf.get_prior(cfa, tests).set("normal(1, 0.5)", class_="loading")
print(table, end="\n\n")

before = bf.fit(cfa, tests, prior=table, sample_prior="only", seed=1)
before.pp_check().savefig(output / "cfa_prior.png")

after = before.update(sample_prior="no")
print(after, end="\n\n")
after.pp_check().savefig(output / "cfa_check.png")
after.path_diagram().savefig(output / "cfa_diagram.png")

print(f"The plots are in {output.resolve()}")
