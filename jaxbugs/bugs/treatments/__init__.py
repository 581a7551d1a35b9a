"""The ways of dealing with a group of discrete states. Each is a module with one `Treatment`, and is listed here.

`accumulation` and `units` serve those that sum states out.
"""

from jaxbugs.bugs.treatments import enumeration, gibbs, thinning

TREATMENTS = (
    enumeration.TREATMENT,
    thinning.TREATMENT,
    gibbs.TREATMENT,
)
