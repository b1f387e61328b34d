import jax

from jaxrs._compile import compiler


def test_the_settings_can_first_be_asked_for_under_jit():
    found = []
    jax.make_jaxpr(jax.jit(lambda: found.append(compiler.settings.__wrapped__("point", "cpu"))))()
    assert found == [compiler.settings("point", "cpu")]
