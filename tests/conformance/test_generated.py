"""Random kernels against NumPy. `--seeds 100:400` runs others than the usual few."""

import os
from itertools import count

import numpy as np
import pytest
from random_kernels import generate


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(*map(int, metafunc.config.getoption("--seeds").split(":"))))


def find_difference(expected, memory):
    for name, want in expected.items():
        wrong = np.flatnonzero(memory[name] != want)
        if wrong.size:
            first = wrong[0]
            return (f"wrong result: {wrong.size} of {want.size} elements of {name} differ; "
                    f"element {first} of its allocation is {memory[name][first]}, not {want[first]}")
    return None


def test_random_kernel(run, seed, tmp_path, request):
    kernel, versions = generate(seed), count()

    def find_failure():
        file, memory = tmp_path / f"random_{seed}_{next(versions)}", kernel.memory()
        file.with_suffix(".py").write_text(kernel.source())
        try:
            run(f"{file}:kernel", *kernel.arguments(memory), grid=(kernel.programs,), **kernel.options)
        except Exception as error:
            return str(error).replace(f"{tmp_path}{os.sep}", "")
        return find_difference(kernel.expected(), memory)

    def kind_of(failure):
        return failure and failure.split("error: ")[-1].split()[:2]

    if failure := find_failure():
        if not request.config.getoption("--no-reduce"):
            kernel.reduce(lambda: kind_of(find_failure()) == kind_of(failure))
        scalars = {name: value for name in kernel.used() if isinstance(value := kernel.parameters[name], int)}
        arrays = {name: f"{array.dtype}[{kernel.starts[name]}:{array.size}]" for name, array in kernel.memory().items()}
        pytest.fail(f"{find_failure()}\n\n{kernel.source()}\n{kernel.programs} programs, {kernel.options | scalars | arrays}",
                    pytrace=False)
