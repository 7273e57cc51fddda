"""Draws the curves of benchmarks/learning/cheetah/, and prints when each seed first reached a return of 400.

for file in benchmarks/learning/cheetah/*.yaml; do rlsweep run $file --out runs/cheetah/$(basename $file .yaml); done
python benchmarks/model_curves.py runs/cheetah docs/model-based.png
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

import rlsweep

TARGET = 400
NAMES = {"me-trpo": "ME-TRPO", "mb-mpo": "MB-MPO", "mpc": "MPC", "trpo": "TRPO"}
COLOURS = dict(zip(NAMES, ("#0072b2", "#d55e00", "#009e73", "#666666"), strict=True))
STYLES = {0: "-", 0.1: "--", 0.5: ":"}
"""By the largest bias."""


def curves(folder):
    """By the largest bias: the steps, and the `[seeds, steps]` returns."""
    run, found = rlsweep.open(folder), defaultdict(list)
    for trial in sorted(run.trials(), key=lambda trial: trial["seed"]):
        rows = [(row["step"], row["return"]) for row in run.history(trial["trial"], metrics=["return"])]
        found[trial["parameters"].get("model_bias_range", (0, 0))[1]].append(np.array(rows).T)
    return {bias: (seeds[0][0], np.array([returns for _, returns in seeds])) for bias, seeds in sorted(found.items())}


def draw(axes, name, bias, steps, returns):
    label = NAMES[name] + (f", bias up to {bias}" if bias else "")
    axes.plot(steps, returns.mean(0), STYLES[bias], color=COLOURS[name], label=label)
    axes.fill_between(steps, returns.min(0), returns.max(0), color=COLOURS[name], alpha=0.12, linewidth=0)


def describe(name, bias, steps, returns):
    def first(curve):
        return f"{steps[curve >= TARGET][0]:,.0f}" if curve.max() >= TARGET else "never"

    last = returns[:, steps > 0.9 * steps[-1]].mean(1)
    print(
        f"{name}, bias {bias}: first row {returns[:, 0].round()}, last tenth {last.mean():.0f} {last.round()}", end=""
    )
    print(f"; {TARGET} at {first(returns.mean(0))} ({'; '.join(map(first, returns))})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    sound, biased = figure.subplots(1, 2, sharey=True)
    for name in NAMES:
        found = curves(options.runs / name)
        draw(sound, name, 0, *found[0])
        if name in ("me-trpo", "mb-mpo"):
            found |= curves(options.runs / f"{name}-biased")
            biased.set_xlim(0, found[max(found)][0][-1])
            for bias, curve in found.items():
                draw(biased, name, bias, *curve)
        for bias, curve in found.items():
            describe(name, bias, *curve)
    sound.set(xscale="log", ylabel="return", title="HalfCheetah, 200 steps: mean and range of 3 seeds")
    biased.set(title="With corrupted models")
    for axes in (sound, biased):
        axes.axhline(TARGET, color="black", linewidth=0.5)
        axes.set_xlabel("real steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.legend(frameon=False, fontsize="small", loc="upper left")
    figure.savefig(options.picture, dpi=80)


if __name__ == "__main__":
    main()
