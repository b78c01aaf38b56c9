"""Networks as modules for the web, in Node and in Chromium, beside native code on one thread."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import contenders
from measure import format_seconds, median_seconds, print_header, print_row

sys.path.append(str(contenders.SOURCE / "test" / "models" / "support"))
import pretrained  # noqa: E402
from web_support import Engine, Node, open_browser  # noqa: E402

# The first calls run in the engine's quick compiler, while its good one is still at work.
TIMING = """
  const model = await load({ relaxedSimd });
  const time = (least) => {
    const times = [], end = performance.now() + 1000 * seconds;
    while (times.length < least || performance.now() < end) {
      const start = performance.now();
      model.run(inputs);
      times.push((performance.now() - start) / 1000);
    }
    return times;
  };
  time(3);
  return [time(5), Object.values(model.run(inputs))];"""


def time_module(
    engine: Engine, problem: contenders.Problem, relaxed: bool, seconds: float
) -> float:
    """A call includes the copies of its inputs and outputs."""
    times, results = engine.evaluate(
        TIMING, inputs=problem.inputs, relaxedSimd=relaxed, seconds=seconds
    )
    if not all(map(contenders.matches, results, problem.expected)):
        raise SystemExit(f"the module gives a wrong result for {problem.path.name}")
    return float(statistics.median(times))


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench web", description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet18", "mobilenet_v2", "minilm"])
    parser.add_argument("--seconds", type=float, default=2.0, help="for each engine and row")
    options = parser.parse_args(argv)
    if unknown := set(options.models) - set(pretrained.MODELS):
        parser.error(f"there is no {min(unknown)}; choose from {', '.join(pretrained.MODELS)}")

    engines = ["Node, SIMD", "Chromium, SIMD", "Chromium, relaxed SIMD"]
    print_header(["Model", "Code to download", "Native", *engines, "Best, of native's speed"])
    with tempfile.TemporaryDirectory() as root, open_browser(Path(root)) as browser:
        for name in options.models:
            inputs = pretrained.MODELS[name].sample_inputs()
            problem = contenders.make_problem(pretrained.fetch(name), inputs)
            folder = Path(tempfile.mkdtemp(dir=root))
            node, chromium = Engine(Node(), folder), Engine(browser, folder)
            node.compile(problem.path)
            size = sum((folder / file).stat().st_size for file in ["model.mjs", "model.wasm"])
            native = contenders.tenon(problem)
            contenders.check("Tenon", native, problem)
            own = median_seconds({name: native.call}, options.seconds)[name]
            times = [
                time_module(engine, problem, relaxed, options.seconds)
                for engine, relaxed in [(node, False), (chromium, False), (chromium, True)]
            ]
            cells = map(format_seconds, [own, *times])
            print_row([name, f"{size / 1000:.0f} KB", *cells, f"{own / min(times):.0%}"])
