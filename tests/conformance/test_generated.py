"""Random kernels against NumPy, with and without the optional passes.

Each seed runs on one of the back ends of `--on`. `--seeds 1000:3000` runs others than the usual few,
and `-k softmax` only those of one family.
"""

import os
import random
from itertools import count

import numpy as np
import pytest
from random_kernels import family_of, generate


def pytest_generate_tests(metafunc):
    backends = metafunc.config.getoption("--on").split(",")
    # Asynchronous products, and a producer that feeds them, exist only on these targets.
    weights = [3 if backend in ("sm_90a", "sm_100a") else 1 for backend in backends]
    cases = []
    for seed in range(*map(int, metafunc.config.getoption("--seeds").split(":"))):
        backend, family = random.Random(f"back end {seed}").choices(backends, weights)[0], family_of(seed)
        marks = [] if family == "general" else [pytest.mark.beyond_triton]
        cases.append(pytest.param(seed, backend, id=f"{family}-{seed}-{backend}", marks=marks))
    metafunc.parametrize(("seed", "backend"), cases)


def find_difference(expected, memory):
    for name, want in expected.items():
        wrong = np.flatnonzero(want.wrong(memory[name]))
        if wrong.size:
            first = wrong[0]
            return (f"{wrong.size} of {want.values.size} elements of {name} differ; "
                    f"element {first} of its allocation is {memory[name][first]}, not {want.values[first]}")
    return None


def find_unequal_twins(kernel, memory):
    for name, these, those in kernel.twins:
        a, b = memory[name][these], memory[name][those]
        wrong = np.flatnonzero((a.view(f"u{a.itemsize}") != b.view(f"u{b.itemsize}")) & ~(np.isnan(a) & np.isnan(b)))
        if wrong.size:
            first = wrong[0]
            return f"elements {these[first]} and {those[first]} of {name} are {a[first]!s} and {b[first]!s}"
    return None


def find_failure(kernel, launch, variants):
    expected, results = kernel.expected(), []
    for label, options in variants.items():
        memory = kernel.memory()
        try:
            launch(*kernel.arguments(memory), grid=(kernel.programs,), **kernel.options, **options)
        except Exception as error:
            return f"{label}: {error}"
        if difference := find_difference(expected, memory):
            return f"{label}: wrong result: {difference}"
        if difference := find_unequal_twins(kernel, memory):
            return f"{label}: equal rows give unequal bits: {difference}"
        results.append(memory)
    plain = {name: want.around(results[-1][name]) for name, want in expected.items()}
    difference = find_difference(plain, results[0])
    return difference and f"the optional passes change the result: {difference}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("random_kernels")


def test_random_kernel(run, seed, backend, folder, request):
    kernel, versions = generate(seed), count()
    variants = {"default": {}, "unoptimized": {"optimize": False}}
    if backend == "triton":
        del variants["unoptimized"]
        kernel.options.pop("reassociate", None)

    def attempt():
        file = folder / f"random_{seed}_{next(versions)}"
        file.with_suffix(".py").write_text(kernel.source())
        failure = find_failure(kernel, lambda *args, **options: run(f"{file}:kernel", *args, **options), variants)
        return failure and failure.replace(f"{folder}{os.sep}", "")

    def kind_of(failure):
        return failure and failure.split("error: ")[-1].split()[:2]

    if failure := attempt():
        if not request.config.getoption("--no-reduce"):
            kernel.reduce(lambda: kind_of(attempt()) == kind_of(failure))
            failure = attempt() or f"{failure} (before reduction; it does not fail every time)"
        arguments = ", ".join(f"{name} = {kernel.describe(name)}" for name in kernel.used())
        pytest.fail(f"{failure}\n\n{kernel.source()}\n{kernel.programs} programs, {kernel.options}\n{arguments}", pytrace=False)
