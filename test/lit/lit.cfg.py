"""Which files are lit tests, and the tools and substitutions that their RUN lines can use."""

import os
import shlex

import lit.formats

config.name = "Tenon"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".onnxtxt", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.join(config.tenon_source_dir, "test", "lit")
config.test_exec_root = os.path.join(config.tenon_build_dir, "test", "lit")

config.environment["PATH"] = os.pathsep.join(
    [os.path.join(config.tenon_build_dir, "bin"), config.llvm_tools_dir, config.environment["PATH"]]
)

config.substitutions += [
    (name, shlex.quote(path))
    for name, path in [
        ("%python", config.python),
        ("%{source}", config.tenon_source_dir),
        ("%{build}", config.tenon_build_dir),
    ]
]
