import pytest

import spulab
from spulab.kernels import LimbOverflow
from spulab.kernels.limbs import halves, limb, radix
from spulab.kernels.packaging.build import build
from spulab.kernels.suites.modular import modmul, montmul
from spulab.kernels.suites.modular.layouts import Layout


@pytest.mark.parametrize(
    ("family", "size", "layout"),
    [
        (modmul, 255, Layout(14, (2,))),
        (montmul, 160, Layout(14, (2,))),
        (montmul, 256, Layout(14, centred=True)),
    ],
)
@pytest.mark.long
def test_the_generator_and_the_prover_each_refuse_limbs_that_are_one_bit_too_wide(
    family, size, layout, monkeypatch
):
    kernel = family.kernel(size, layout=layout)
    with pytest.raises(LimbOverflow, match="does not fit 32"):
        kernel.generate()

    for module in (halves, limb, radix):
        monkeypatch.setattr(module, "require_fit", lambda *_, signed: None)
    proof = spulab.prove(build(kernel, scheduled=False))
    assert not proof
    assert "may have wrapped" in str(proof.failures[0])
