// What simplification does with constants that are too large to write in a lit test.
#include "compiler/dialect/Constants.h"
#include "test/unit/rewrites/Differential.h"

using namespace tenon;
using namespace tenon::test;

namespace {

struct Graph : TestGraph {
  Graph() {
    std::mt19937 random(9);
    auto bytes =
        std::make_shared<HostTensor>(makeRandomTensor(ElementType::F32, {128, 128}, random));
    storage = bytes;
    weights = constant(HostTensor(ElementType::F32, bytes->getShape(), bytes->getData(), bytes));
  }

  Value x = input(ElementType::F32, {2, 128}), weights;
  std::weak_ptr<HostTensor> storage;
};

} // namespace

TEST_CASE_METHOD(Graph, "A view of a weight stays a view of the same bytes") {
  finish(matmul(x, transpose(weights, {1, 0})));
  checkPassesKeepResults(*module, /*withSpecials=*/false);
  REQUIRE_FALSE(storage.expired());
  auto view = (*function.getOps<MatMulOp>().begin()).getRhs().getDefiningOp<TransposeOp>();
  REQUIRE(view);
  CHECK(getTensor(view.getInput().getDefiningOp<ConstantOp>()).getData() ==
        storage.lock()->getData());
}

TEST_CASE_METHOD(Graph, "A weight is released once a scale has been folded into it") {
  finish(mul(matmul(x, transpose(weights, {1, 0})), 3));
  checkPassesKeepResults(*module, /*withSpecials=*/false);
  CHECK(function.getOps<MapOp>().empty());
  CHECK(storage.expired());
}

TEST_CASE_METHOD(Graph, "A weight that is used twice is not scaled into a second copy") {
  finish(matmul(mul(matmul(x, weights), 3), weights));
  checkPassesKeepResults(*module, /*withSpecials=*/false);
  CHECK(llvm::range_size(function.getOps<MapOp>()) == 1);
  CHECK_FALSE(storage.expired());
}
