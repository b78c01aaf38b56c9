// The index map of a chain of views reads the elements that the evaluator gives for it.
#include "compiler/dialect/IndexMaps.h"
#include "test/unit/TestGraph.h"

#include <numeric>
#include <random>

using namespace tenon;
using namespace tenon::test;

static Value addRandomView(TestGraph &graph, Value value, std::mt19937 &random) {
  int64_t rank = rankOf(value), axis = int64_t(random() % rank);
  int64_t extent = shapeOf(value)[axis].getConstantTerm();
  switch (random() % 4) {
  case 0:
    return graph.moveAxis(value, axis, int64_t(random() % rank));
  case 1:
    return random() % 2 ? graph.sliceAxis(value, axis, extent - 1, (extent + 1) / 2, -2)
                        : graph.sliceAxis(value, axis, extent / 4, extent - extent / 4);
  case 2: {
    value = graph.unsqueeze(value, axis);
    Shape shape(shapeOf(value));
    shape[axis] = 2;
    return graph.broadcast(value, shape);
  }
  default: {
    int64_t count = typeOf(value).getElementCount().getConstantTerm();
    Shape shape;
    for (unsigned splits = random() % 4; splits > 0; --splits) {
      int64_t factor = std::gcd(count, 1 + random() % 12);
      shape.push_back(factor);
      count /= factor;
    }
    shape.push_back(count);
    return graph.reshape(value, shape);
  }
  }
}

TEST_CASE("Chains of views address the elements that they evaluate to") {
  std::mt19937 random(3);
  Doubles addresses(48);
  std::iota(addresses.begin(), addresses.end(), 0);
  TestGraph graph;
  Value source = graph.tensor(ElementType::I32, {2, 4, 6}, addresses);
  for (int trial = 0; trial < 150; ++trial) {
    Value view = source;
    for (int step = 0; step <= trial % 4; ++step)
      view = addRandomView(graph, view, random);
    ShapeRef shape = shapeOf(view);
    Element element = resolveViews({view, makeIndices(shape)});
    REQUIRE(element.tensor == source);
    Expr address = dot(element.index, rowMajorStrides(shapeOf(source)));

    Doubles mapped;
    Shape strides = rowMajorStrides(shape);
    for (int64_t position : llvm::seq(product(shape).getConstantTerm())) {
      auto coordinate = [&](const Atom &atom) -> std::optional<Expr> {
        return floorMod(floorDiv(position, strides[atom.id]), shape[atom.id]);
      };
      mapped.push_back(double(address.substitute(coordinate).getConstantTerm()));
    }
    REQUIRE(mapped == graph.values(view));
    REQUIRE(mapped == toDoubles(llvm::cantFail(evaluateViews(view))));
  }
}

TEST_CASE("Splitting heads is plain strides, and merging transposed ones is not") {
  TestGraph graph;
  Expr batch = Expr::symbol("batch"), length = Expr::symbol("length");
  Value x = graph.input(ElementType::F32, {batch, length, 24});
  auto getLayout = [&](Value view) {
    Element element = resolveViews({view, makeIndices(shapeOf(view))});
    return Layout::fromAddress(dot(element.index, rowMajorStrides(shapeOf(x))), shapeOf(view));
  };
  Value heads = graph.transpose(graph.reshape(x, {batch, length, 3, 8}), {0, 2, 1, 3});
  REQUIRE(getLayout(heads));
  CHECK(toString(getLayout(heads)->strides) == "[24*length, 8, 24, 1]");
  CHECK_FALSE(getLayout(graph.reshape(heads, {batch, 24 * length})));
}
