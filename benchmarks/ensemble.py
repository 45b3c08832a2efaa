"""What an ensemble costs beyond its runs: python benchmarks/ensemble.py

Each figure comes from a fresh process, in a temporary folder.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sounding as sd

PROGRAM = """
#include <stdio.h>
int main(void) {
    double a, b;
    if (fscanf(fopen("input.txt", "r"), "%lf %lf", &a, &b) != 2) return 1;
    return fprintf(fopen("output.csv", "w"), "y\\n%.17g\\n", a + b) < 0;
}
"""


def design(runs):
    return sd.Prior(a=sd.Uniform(0, 1), b=sd.Uniform(0, 1)).design(runs)


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def ensemble(model, runs, **options):
    """Seconds from the design to the results, with the start of the workers."""
    run, _ = sd.run, design(2)  # Leaves imports out of the timing.

    def go():
        assert run(model, design(runs), store="store", **options).ok.all()

    return timed(go)


def command(runs):
    Path("add.c").write_text(PROGRAM)
    Path("input.j2").write_text("{{ a }} {{ b }}\n")
    Path("input.txt").write_text("1 2\n")
    subprocess.run(["cc", "-O2", "-o", "add", "add.c"], check=True)
    alone = timed(lambda: [subprocess.run(["./add"], check=True) for _ in range(runs)])
    model = sd.Command(["./add"], templates={"input.txt": "input.j2"}, outputs="output.csv")
    whole = ensemble(model, runs, executor=1)
    return (
        f"{1000 * whole / runs:.2f} ms a run, of which the program takes {1000 * alone / runs:.2f}"
    )


def function(runs):
    seconds = ensemble(lambda a, b: a + b, runs)
    # Linux counts kilobytes, and macOS bytes.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )
    return f"{seconds:.2f} s, {peak:.0f} MB"


def batches(runs):
    model, inputs, evaluate = sd.Function(lambda a, b: a + b, batch=4096), design(runs), sd.evaluate
    return f"{timed(lambda: evaluate(model, inputs)):.2f} s"


def measure(label, case, runs, folder):
    arguments = [sys.executable, Path(__file__).resolve(), case.__name__, str(runs)]
    start = time.perf_counter()
    figure = subprocess.check_output(arguments, cwd=folder, text=True).strip()
    print(f"{label:<24}{runs:>10,}  {figure}; whole process {time.perf_counter() - start:.2f} s")


def main():
    with tempfile.TemporaryDirectory() as folder:
        measure("command, one worker", command, 1000, folder)
        measure("batches, no store", batches, 1_000_000, folder)
    for runs in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            measure("function, stored", function, runs, folder)
            measure("function, resumed", function, runs, folder)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(globals()[sys.argv[1]](int(sys.argv[2])))
    else:
        main()
