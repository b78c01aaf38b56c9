// The operators that LiteRT's quantizers put into a model.
#include "compiler/import/tflite/CustomOptions.h"
#include "compiler/import/tflite/Operators.h"

namespace tenon::tflite {
namespace {

using enum ElementType;

/// Sylvester's matrix, times `scale`.
Value makeHadamard(GraphBuilder &graph, int64_t size, double scale) {
  HostTensor matrix(F32, {size, size});
  for (int64_t position : llvm::seq(size * size))
    matrix.set(position,
               llvm::popcount(uint64_t(position / size & position % size)) % 2 ? -scale : scale);
  return graph.constant(matrix);
}

/// Rotates each run of the last axis. A large matrix is a Kronecker product of small ones, each of
/// which acts on some of the bits of the position.
Results importHadamardRotation(GraphBuilder &graph, Invocation &node) {
  constexpr int64_t maxFactor = 64;
  int64_t size = NamedOptions(graph, node).getCount("hadamard_size", 1);
  Value x = graph.convert(node.real(0), F32);
  if (!llvm::isPowerOf2_64(size))
    return graph.fail("hadamard_size is {0}, but must be a power of two", size);
  Shape shape(shapeOf(x));
  Expr width = graph.extent(x, -1), runs = floorDiv(width, size);
  graph.unify(width, runs * size, "a row has {0} elements, but whole runs cover {1}");
  if (graph.hasFailed())
    return x;
  runs = runs * product(ShapeRef(shape).drop_back());
  int64_t done = std::min(size, maxFactor);
  x = graph.matmul(graph.reshape(x, {runs * (size / done), done}),
                   makeHadamard(graph, done, 1 / std::sqrt(double(size))));
  while (done < size) {
    int64_t factor = std::min(size / done, maxFactor);
    x = graph.matmul(makeHadamard(graph, factor, 1),
                     graph.reshape(x, {runs * (size / done / factor), factor, done}));
    done *= factor;
  }
  return graph.reshape(x, shape);
}

/// How far a quantized tensor is from the floats that it stands for.
Results importNumericVerify(GraphBuilder &graph, Invocation &node) {
  Value actual = graph.convert(node.real(0), F32);
  return graph.sub(actual, graph.conform(node.input(1), typeOf(actual), "input 1"));
}

// clang-format off
const Operator operators[] = {
    {"NumericVerify",         2, Unquantized, importNumericVerify,
     "Gives the differences. One beyond the tolerance does not fail the call."},
    {"aeq.hadamard_rotation", 1, Unquantized, importHadamardRotation},
};
// clang-format on

} // namespace

const Family quantizerFamily{"Custom: quantizers", operators};

} // namespace tenon::tflite
