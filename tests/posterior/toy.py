"""A model with no data, so that its posterior is its prior."""

import numpy as np

from bayesformula.posterior.joint_prior import JointPrior
from bayesformula.posterior.model import Likelihood, Model, Start
from bayesformula.priors.parameters import Address, CorrelationBlock, OrderedBlock, Parameter
from bayesformula.priors.rows import Row


class Nothing(Likelihood):
    def __init__(self, size):
        self.size = size

    def start(self):
        return Start(theta=np.zeros((1, self.size)), spread=np.ones(self.size))

    def add_to(self, tape, theta, variates):
        pass


class Toy(Model):
    """A slope, a scale, three thresholds and the correlations of ``size`` variables."""

    notes = ()

    def __init__(self, size=4):
        pairs = [f"r{i}{j}" for i, j in zip(*np.tril_indices(size, -1), strict=True)]
        self.parameters = (
            Parameter(name="b", address=Address("b")),
            Parameter(name="sigma", address=Address("sigma"), lower=0),
            *(Parameter(name=f"t{k}", address=Address("Intercept", str(k))) for k in range(3)),
            *(
                Parameter(name=r, address=Address("cor", r), lower=-1, upper=1, scales=("cor",))
                for r in pairs
            ),
        )
        members = tuple(range(5, len(self.parameters)))
        self.blocks = (OrderedBlock((2, 3, 4)), CorrelationBlock(size, members))

    def default_rows(self, defaults):
        general = {"b": "normal(1, 2)", "sigma": "student_t(3, 0, 2)"}
        general |= {"Intercept": "normal(0, 1)", "cor": "lkj(2)"}
        specific = [Row(p.address) for p in self.parameters if p.address.coef]
        return [Row(Address(class_), prior) for class_, prior in general.items()] + specific

    def joint(self, *priors):
        return JointPrior.of(self, self.table(None).overridden(list(priors)).resolve())

    def likelihood(self, priors):
        return Nothing(len(priors))

    def scalars(self, priors, theta, effects):
        return {parameter.name: theta[:, k] for k, parameter in enumerate(self.parameters)}

    def add_to_pymc(self, priors, theta, *, observed=True):
        pass

    description = arguments = on_rows = with_observed = None
    heading = sections = observed = responses = predict = replicated = log_lik = None
