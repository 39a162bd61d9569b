"""Compiled programs are kept by default, within a limit, and JAX's settings are left alone."""

import jax
import numpy as np
import pytest

from vime_jax.config._experiment import resolve
from vime_jax.experiment._cache import compile_cache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "vime-jax"


def compile_some(count, **settings):
    before = dict(jax.config.values)
    with compile_cache(resolve(settings)):
        for size in range(1, count + 1):
            jax.jit(lambda x: 3 * x + 1).lower(np.zeros(size, "f")).compile()
    assert jax.config.values == before


def programs(folder):
    return list(folder.glob("*-cache"))


def test_programs_are_kept_in_the_users_cache_folder_unless_that_is_turned_off(folder):
    compile_some(2, no_compile_cache=True)
    assert not folder.exists()
    compile_some(2)
    compile_some(3)
    assert len(programs(folder)) == 3


def test_the_folder_stays_within_its_limit(folder):
    compile_some(1)
    limit = 2.5 * programs(folder)[0].stat().st_size
    compile_some(5, compile_cache_gigabytes=limit / 1e9)
    assert 0 < sum(file.stat().st_size for file in programs(folder)) <= limit


def test_a_cache_folder_that_cannot_be_made_only_brings_a_warning(folder):
    folder.write_text("a file")
    with pytest.warns(UserWarning, match="not writable"):
        compile_some(1)
    assert folder.read_text() == "a file"
