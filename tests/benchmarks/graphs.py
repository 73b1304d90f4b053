"""Times the yardstick's causal attention as a plain launch, and as the replay of a captured graph."""

import statistics
from functools import partial

import nereid
import torch
from cases import attention
from measure import KERNELS, milliseconds

CONFIG = {"BM": 128, "BN": 128, "num_warps": 8, "num_stages": 3}


def main() -> None:
    print(torch.cuda.get_device_name())
    kernel = nereid.load(KERNELS / "attention.py").forward
    for head, tokens in ((128, 2048), (128, 8192), (64, 8192)):
        case = attention(head, causal=True, s=tokens)
        launch = partial(kernel[case.grid(CONFIG)], *case.args, **case.constants, **CONFIG)
        launch()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            launch()
        case.outputs[0].fill_(float("nan"))
        graph.replay()
        if not case.error() <= case.tolerance:
            raise RuntimeError("the replay gives a wrong result")
        ratios = [milliseconds(launch, 60) / milliseconds(graph.replay, 60) for _ in range(5)]
        print(f"head {head}, {tokens} tokens: a replay runs at {statistics.median(ratios):.3f}x a launch")


if __name__ == "__main__":
    main()
