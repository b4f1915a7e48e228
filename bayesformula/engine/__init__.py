"""Native log densities: their kernels, the compile cache and the sampler."""
