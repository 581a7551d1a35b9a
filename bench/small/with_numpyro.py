import json
import sys
from pathlib import Path

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

numpyro.enable_x64()
numpyro.set_host_device_count(4)
data = json.loads(Path(sys.argv[1]).read_text())


def model(x, y):
    alpha = numpyro.sample("alpha", dist.ImproperUniform(dist.constraints.real, (), ()))
    beta = numpyro.sample("beta", dist.ImproperUniform(dist.constraints.real, (), ()))
    gamma = numpyro.sample("gamma", dist.Uniform(0.5, 1))
    sigma = numpyro.sample("sigma", dist.Uniform(0.01, 100))
    numpyro.sample("y", dist.Normal(alpha - beta * gamma**x, sigma), obs=y)


mcmc = MCMC(NUTS(model), num_warmup=1000, num_samples=1000, num_chains=4, chain_method=sys.argv[3], progress_bar=False)
mcmc.run(jax.random.key(int(sys.argv[2])), np.array(data["x"]), np.array(data["y"]))
mcmc.print_summary()
print(np.mean(np.asarray(mcmc.get_samples()["gamma"])))
