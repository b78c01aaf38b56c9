"""Generated headers and objects inside C and C++ programs."""

import pytest
from support import SOURCE, build_program, execute, node, tenon, write_graph

HELLO = SOURCE / "docs" / "examples" / "hello"
COMPILERS = {
    "c99": ("cc", "-std=c99"),
    "gnu": ("cc", "-std=gnu2x", "-trigraphs"),
    "c++": ("c++", "-std=c++20", "-xc++"),
}


def compile_graph(output, inputs, nodes, outputs):
    model = write_graph(output.with_suffix(".json"), inputs, nodes, outputs)
    tenon("compile", model, "-o", output, "--cpu", "native")
    return output


def get_symbols(path, *flags):
    return {line.split()[-1] for line in execute("nm", *flags, path).stdout.splitlines()}


@pytest.mark.parametrize("extension", ["o", "a", "so"])
def test_hello(tmp_path, extension):
    code = tmp_path / f"model.{extension}"
    tenon("compile", HELLO / "model.json", "-o", code)
    program = build_program(HELLO / "main.c", [code], tmp_path, flags=[f"-Wl,-rpath,{tmp_path}"])
    assert execute(program).stdout.splitlines() == [
        "point 0: distance 5.000, angle 0.927",
        "point 1: distance 2.000, angle 1.571",
        "point 2: distance 1.414, angle -2.356",
    ]


@pytest.mark.parametrize("extension", ["o", "a", "so"])
def test_compiling_twice_gives_the_same_bytes(tmp_path, extension):
    for folder in "first", "second":
        (tmp_path / folder).mkdir()
        tenon("compile", HELLO / "model.json", "-o", tmp_path / folder / f"model.{extension}")
    for name in f"model.{extension}", "model.h":
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()


def test_an_f32_object_needs_only_the_runtime(tmp_path):
    functions = "exp log sin tan tanh erf sqrt floor round asinh".split()
    nodes = [node(name, "x", name) for name in functions]
    nodes += [node(name, "x exp", name) for name in ("pow", "atan2", "mod", "matmul")]
    nodes += [node("softmax", "x", "softmax", axis=0)]
    outputs = [entry["op"] for entry in nodes]
    model = write_graph(tmp_path / "net.json", {"x": ("f32", ["n", "n"])}, nodes, outputs)
    tenon("compile", model, "-o", tmp_path / "net.o")
    needed = get_symbols(tmp_path / "net.o", "--undefined-only")
    assert {name for name in needed if not name.startswith(("tenon_", "mem"))} == set()
    exported = get_symbols(tmp_path / "net.o", "--defined-only", "--extern-only")
    assert {name for name in exported if not name.startswith(("net_", "net."))} == set()


def test_two_models_link_into_one_program(tmp_path):
    inputs = {"x": ("f32", ["n"])}
    halve = node("slice", "t", "y", starts=[0], shape=["floordiv(n, 2)"])
    objects = [
        compile_graph(tmp_path / f"{name}.o", inputs, [node(op, "x x", "t"), halve], ["y"])
        for name, op in [("twice", "add"), ("square", "mul")]
    ]
    source = """
        #include "square.h"
        #include "twice.h"
        #include "twice.h"
        #include <stdio.h>

        int main(void) {
          tenon_context *first, *second;
          float x[4] = {3, 5, 0, 0}, y[2], z[1];
          if (tenon_context_create(&twice_module, NULL, &first) ||
              tenon_context_create(&square_module, NULL, &second) ||
              twice_run(first, 4, x, y) || square_run(second, twice_y_count(4), y, z))
            return 1;
          printf("%g %g %g", y[0], y[1], z[0]);
          tenon_context_destroy(first);
          tenon_context_destroy(second);
          return 0;
        }
    """
    assert execute(build_program(source, objects, tmp_path)).stdout == "6 10 36"


def test_the_header_computes_the_extents_that_the_runtime_does(tmp_path):
    shape = ["floordiv(n - 6, 4) + 2", "min(n, m)*max(m, 2)", "mod(3 - n, 5)"]
    inputs = {"x": ("f32", ["n", "m"])}
    code = compile_graph(
        tmp_path / "net.o", inputs, [node("iota", "", "y", shape=shape, axis=0)], ["y"]
    )
    source = """
        #include "net.h"
        #include <stdio.h>

        int main(void) {
          tenon_context *context;
          if (tenon_context_create(&net_module, NULL, &context))
            return 1;
          for (int64_t n = 0; n < 9; ++n) {
            int64_t dims[2] = {n, 3}, shape[NET_Y_RANK], workspace;
            tenon_tensor y;
            if (tenon_context_measure(context, dims, &workspace, &y, 1) ||
                workspace != net_workspace_size(n, 3) ||
                tenon_tensor_size(&y) != net_y_count(n, 3) * 8)
              return 2;
            net_y_shape(n, 3, shape);
            printf("%d %d %d\\n", (int)shape[0], (int)shape[1], (int)shape[2]);
          }
          tenon_context_destroy(context);
          return net_workspace_size(-1, 3) == -1 ? 0 : 3;
        }
    """
    printed = execute(build_program(source, [code], tmp_path)).stdout.splitlines()
    assert printed == [f"{(n - 6) // 4 + 2} {min(n, 3) * 3} {(3 - n) % 5}" for n in range(9)]


AWKWARD_NAMES = [
    *"int class restrict co_await and errno linux unix stdin NULL EOF I M_PI bool int64_t".split(),
    *"si_pid st_mtime context extents tenon_context tenon_min net_run workspace".split(),
    *"x X x_2 x.2 _X x_shape x_count int_input 0 1st ünï 模型 - aB a_b".split(),
    *["", " ", "*/ #error /*", "/*", "??/", "ends\\", "a\\\nb", "\r\x1b\x7f", '"', "%s {0}"],
    *["__cplusplus", "\u202e", "a" * 300, "a" * 301],
]


@pytest.mark.parametrize("language", COMPILERS)
def test_any_names_give_a_valid_header(tmp_path, language):
    # Each name is a tensor's and a dimension's.
    dims = [f"'{name}'" if name else "n" for name in AWKWARD_NAMES]
    inputs = {name: ("f32", [dim]) for name, dim in zip(AWKWARD_NAMES, dims, strict=True)}
    nodes = [node("concat", AWKWARD_NAMES, ["return"], axis=0)]
    code = compile_graph(tmp_path / "net.o", inputs, nodes, ["return", "x"])
    assert (tmp_path / "net.h").read_text().isascii()

    count = len(AWKWARD_NAMES)
    arguments = ", ".join(["1"] * count + [f"values + {index}" for index in range(count)])
    includes = "errno.h math.h signal.h stdio.h sys/stat.h " + ("complex.h" * (language != "c++"))
    source = "".join(f"#include <{name}>\n" for name in includes.split())
    source += f"""
        #include "net.h"

        int main(void) {{
          tenon_context *context;
          float values[] = {{{", ".join(map(str, range(count)))}}}, joined[{count}], x;
          if (tenon_context_create(&net_module, NULL, &context) ||
              net_run(context, {arguments}, joined, &x))
            return 1;
          for (int index = 0; index < {count}; ++index)
            printf("%g ", joined[index]);
          printf("%g", x);
          tenon_context_destroy(context);
          return 0;
        }}
    """
    program = build_program(source, [code], tmp_path, COMPILERS[language])
    printed = [int(word) for word in execute(program).stdout.split()]
    assert printed == [*range(count), AWKWARD_NAMES.index("x")]


def test_parameters_have_the_types_of_their_tensors(tmp_path):
    types = {"bool": "bool", "i8": "int8_t", "u16": "uint16_t", "i64": "int64_t", "f64": "double"}
    types |= {"f16": "uint16_t", "bf16": "uint16_t", "complex64": "float", "complex128": "double"}
    code = compile_graph(tmp_path / "net.o", {name: (name, []) for name in types}, [], ["i64"])
    parameters = "".join(f"const {name} *, " for name in types.values())
    source = f"""
        #include "net.h"
        tenon_status (*run)(tenon_context *, {parameters}int64_t *) = net_run;
        int main(void) {{ return NET_BF16_DTYPE != TENON_BF16 || NET_BF16_COUNT != 1; }}
    """
    execute(build_program(source, [code], tmp_path))


@pytest.mark.parametrize(
    "stem, name",
    [("Net_2", "Net_2"), ("3d-net", "model_3d_net"), ("模型", "model"), ("tenon", "model_tenon")],
)
def test_symbols_are_named_after_the_output(tmp_path, stem, name):
    code = compile_graph(tmp_path / f"{stem}.o", {"x": ("f32", [])}, [], ["x"])
    assert {f"{name}_run", f"{name}_module"} <= get_symbols(code, "--defined-only")
