"""How often the 95% intervals hold the true mean, on simulated tasks.

python -m benchmarks.report_coverage
"""

from tests.support.coverage import KINDS, coverage

SEEDS = (3, 5, 10)
INTERVALS = 6000

if __name__ == "__main__":
    print("| scores | variants in the task |", *(f"{seeds} seeds |" for seeds in SEEDS))
    print("|---" * (2 + len(SEEDS)) + "|")
    for kind in KINDS:
        for variants in (1, 3, 12):
            shares = (coverage(kind, variants, seeds, INTERVALS) for seeds in SEEDS)
            print(f"| {kind} | {variants} |", *(f"{share:.1%} |" for share in shares))
