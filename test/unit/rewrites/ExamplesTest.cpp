// The lit tests show the form that each rewrite gives. This runs the same graphs for their results.
#include "test/unit/rewrites/Differential.h"

#include "mlir/Parser/Parser.h"

#include <filesystem>

using namespace tenon;
using namespace tenon::test;

TEST_CASE("The lit tests' graphs compute the same after each pass") {
  std::filesystem::path folder = TENON_LIT_DIR;
  folder /= GENERATE("expand-complex", "simplify", "propagate-transposes");
  for (const auto &file : std::filesystem::directory_iterator(folder)) {
    INFO(file.path());
    TestContext context;
    auto module = mlir::parseSourceFile<ModuleOp>(file.path().string(), &context);
    REQUIRE(module);
    checkPassesKeepResults(*module, /*withSpecials=*/true);
  }
}

TEST_CASE_METHOD(TestGraph, "A chain of 50,000 nodes is simplified without recursion") {
  Value x = input(ElementType::F32, {1, 2, 2, 3}), zero = scalar(ElementType::F32, 0);
  Value joined = x, y = conv(x, input(ElementType::F32, {1, 1, 3, 3}), {1, 1}, {1, 1}, 1);
  y = transpose(y, {0, 3, 1, 2});
  for (int step = 0; step < 12500; ++step) {
    joined = concat({joined, x}, 1);
    y = map(Function::Sin, {mul(add(y, y), 1)});
  }
  finish({joined, transpose(y, {0, 2, 3, 1}), zero});
  for (PassFactory create : getGraphPasses())
    runPass(*module, create);
  CHECK(llvm::range_size(function.getOps<ConcatOp>()) == 1);
  CHECK(llvm::range_size(function.getOps<MapOp>()) == 25000);
  CHECK(function.getOps<TransposeOp>().empty());
}
