"""The kernels that `kernel=` can name, and that a saved fit can be extended with."""

from jaxbugs.sampling.kernels.base import Kernel
from jaxbugs.sampling.kernels.hmc import Hmc
from jaxbugs.sampling.kernels.nuts import Nuts
from jaxbugs.sampling.kernels.slice import Slice

_ALL: tuple[Kernel, ...] = (Nuts(), Hmc(), Slice())
BY_NAME = {kernel.name: kernel for kernel in _ALL}
