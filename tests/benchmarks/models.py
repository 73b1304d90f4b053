"""Trains models under `torch.compile`, with Triton and with Nereid, on one GPU.

    pip install transformers timm
    python models.py [--only llama,vit] [--mode default|reduce-overhead|max-autotune] [--json FILE]
    python models.py --target sm_90a     # tiny models in the simulator, against eager PyTorch

Weights are random. Each compiler gets a process of its own with empty caches, and compiles on one thread, so that
its time can be told from Inductor's. As many models compile at once as there are cores for. When all are done, each
model's two processes time their steps in turns.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

ROUNDS, STEPS = 7, 10
LANGUAGE = {"llama": "Llama", "gpt2": "GPT2", "bert": "Bert", "t5": "T5"}
VISION = {"vit": "vit_small_patch16_224", "convnext": "convnext_tiny", "resnet": "resnet50", "swin": "swin_tiny_patch4_window7_224"}
TINY = {"vit": {"img_size": 32, "embed_dim": 48, "depth": 1}, "convnext": {"depths": (1, 1, 1, 1), "dims": (8, 16, 16, 24)},
        "resnet": {"layers": (1, 1, 1, 1), "channels": (8, 8, 8, 8), "base_width": 64},
        "swin": {"img_size": 32, "window_size": 4, "embed_dim": 24, "depths": (2, 1), "num_heads": (2, 2)}}


def make(name: str, is_tiny: bool) -> tuple[Any, Callable[[], Any]]:
    """The model, and its loss on one batch. Nothing is random in it: the two compilers must agree."""
    import torch

    torch.manual_seed(0)
    if name in VISION:
        import timm

        model = timm.create_model(VISION[name], num_classes=100, **(TINY[name] if is_tiny else {}) |
                                  ({"drop_path_rate": 0} if name == "swin" else {}))
        images = torch.randn((4, 3, 32, 32) if is_tiny else (64, 3, 224, 224))
        labels = torch.randint(100, images.shape[:1])
        return model, lambda: torch.nn.functional.cross_entropy(model(images), labels)

    import transformers

    width, depth, heads, words = (32, 1, 2, 200) if is_tiny else (768, 4, 12, 32000)
    sizes = {"hidden_size": width, "num_hidden_layers": depth, "num_attention_heads": heads, "vocab_size": words}
    own = {"llama": {"intermediate_size": 3 * width, "num_key_value_heads": heads // 2}, "bert": {"intermediate_size": 4 * width},
           "gpt2": {}, "t5": {"d_ff": 4 * width, "d_kv": width // heads, "num_decoder_layers": depth, "decoder_start_token_id": 0}}
    head = {"bert": "AutoModelForMaskedLM", "t5": "AutoModelForSeq2SeqLM"}.get(name, "AutoModelForCausalLM")
    config = getattr(transformers, LANGUAGE[name] + "Config")(**sizes, **own[name], use_cache=False)
    model = getattr(transformers, head).from_config(config).eval()  # which turns dropout off
    tokens = torch.randint(words, (2, 12) if is_tiny else (16, 512))
    return model, lambda: model(input_ids=tokens, labels=tokens).loss


def serve(name: str, compiler: str, options: argparse.Namespace, parent: Connection) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update({f"{cache}_CACHE_DIR": f"{scratch}/{cache}" for cache in ("TRITON", "TORCHINDUCTOR", "NEREID")},
                          CUDA_CACHE_PATH=f"{scratch}/cuda", TORCHINDUCTOR_COMPILE_THREADS="1", OMP_NUM_THREADS="1")
        import nereid
        import torch
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner, CompileResult

        if compiler == "nereid":
            nereid.install(target=options.target)
        spent = []

        def timed(function: Callable) -> Callable:
            def call(*arguments: object) -> object:
                start = time.perf_counter()
                try:
                    return function(*arguments)
                finally:
                    spent.append(time.perf_counter() - start)
            return call

        CachingAutotuner._precompile_config = timed(CachingAutotuner._precompile_config)
        for result in CompileResult.__subclasses__():
            result.make_launcher = timed(result.make_launcher)

        with torch.device("cpu" if options.target else "cuda"):
            model, loss_of = make(name, bool(options.target))
        if compiler != "eager":
            model.compile(mode=options.mode)

        def step() -> Any:
            model.zero_grad()
            with torch.autocast("cuda", torch.bfloat16, enabled=not options.target):
                loss = loss_of()
            loss.backward()
            return loss

        start = time.perf_counter()
        loss = step().item()
        first = time.perf_counter() - start
        print(f"{name} under {compiler}: the first step took {first:.0f} s, and its kernels {sum(spent):.1f} s", file=sys.stderr)
        gradient = torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
        summary = nereid.summary()
        parent.send({"loss": loss, "first_s": first, "kernels_s": sum(spent), "compiled": len(summary.compiled),
                     "refused": summary.refused, "gradient": gradient.cpu().numpy()})
        while parent.recv():
            step()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(STEPS):
                step()
            torch.cuda.synchronize()
            parent.send((time.perf_counter() - start) / STEPS * 1e3)


def start(name: str, options: argparse.Namespace) -> dict[str, Connection]:
    context, pipes = multiprocessing.get_context("spawn"), {}
    for compiler in ("eager" if options.target else "triton", "nereid"):
        pipes[compiler], theirs = context.Pipe()
        context.Process(target=serve, args=(name, compiler, options, theirs), daemon=True).start()
        theirs.close()
    return pipes


def measure(pipes: dict[str, Connection], options: argparse.Namespace) -> dict:
    import numpy

    row = {compiler: pipe.recv() for compiler, pipe in pipes.items()}
    want, got = (each.pop("gradient").astype(float) for each in row.values())
    rounds = [{who: pipe.send(True) or pipe.recv() for who, pipe in pipes.items()} for _ in range(0 if options.target else ROUNDS)]
    for who, pipe in pipes.items():
        row[who] |= {"step_ms": statistics.median(each[who] for each in rounds)} if rounds else {}
        pipe.send(False)
    return row | {"difference": float(numpy.linalg.norm(got - want) / numpy.linalg.norm(want))}


def describe(name: str, row: dict) -> str:
    ours = row["nereid"]
    text = (f"{name:9} {ours['compiled']:3} of {ours['compiled'] + len(ours['refused']):3} kernels"
            f" | gradients differ by {row['difference']:.0e}")
    for label, key in (("kernels compile in", "kernels_s"), ("first step", "first_s"), ("step", "step_ms")):
        if key in ours:
            text += f" | {label} {ours[key]:.1f} {key.split('_')[1]}"
            text += f", {ours[key] / row['triton'][key]:.3f} of Triton's" if "triton" in row else ""
    return text + "".join(f"\n    {kernel}: {reason}" for kernel, reason in ours["refused"].items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default=",".join([*LANGUAGE, *VISION]))
    parser.add_argument("--mode", default="default")
    parser.add_argument("--target")
    parser.add_argument("--json", type=Path)
    options, rows = parser.parse_args(), {}
    names, at_once = options.only.split(","), max((os.cpu_count() or 1) // 2, 1)
    for first in range(0, len(names), at_once):
        started = {name: start(name, options) for name in names[first:first + at_once]}
        for pipes in started.values():
            for pipe in pipes.values():
                pipe.poll(None)
        for name, pipes in started.items():
            rows[name] = measure(pipes, options)
            print(describe(name, rows[name]), flush=True)
            if options.json:
                options.json.write_text(json.dumps(rows, indent=1))
        for process in multiprocessing.active_children():
            process.join()


if __name__ == "__main__":
    main()
