import gc

import jax
import numpy as np
import pytest

from jaxrs._compile import compiler
from jaxrs._compile.kernel import Kernel


def test_the_settings_can_first_be_asked_for_under_jit():
    found = []
    jax.make_jaxpr(jax.jit(lambda: found.append(compiler.settings.__wrapped__("point", "cpu"))))()
    assert found == [compiler.settings("point", "cpu")]


@pytest.mark.parametrize("on", [False, True])
def test_the_collector_is_left_as_it_was_even_if_tracing_fails(on):
    seen = []
    (gc.enable if on else gc.disable)()
    with pytest.raises(ZeroDivisionError):
        Kernel(lambda x: seen.append(gc.isenabled()) or 1 / 0)(np.ones(1))
    seen.append(gc.isenabled())
    gc.enable()
    assert seen == [False, on]
