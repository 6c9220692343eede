"""`x25519-paper`: section 5 of Costigan and Schwabe, "Fast elliptic-curve cryptography on the Cell Broadband
Engine" (2009). The algorithms are the paper's; the order of the instructions is the scheduler's.
"""

from spulab.kernels.suites.x25519_paper.exports import kernel

__all__ = ["kernel"]
