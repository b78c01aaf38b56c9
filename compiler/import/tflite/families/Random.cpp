// Operators that draw random numbers.
#include "compiler/import/RandomKeys.h"
#include "compiler/import/decompose/Distributions.h"
#include "compiler/import/decompose/Generators.h"
#include "compiler/import/tflite/Operators.h"

namespace tenon::tflite {
namespace {

using enum ElementType;
using enum Function;

Value makeKey(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::RandomOptions>();
  // Two zeros mean that it has no seed.
  if (options.seed() == 0 && options.seed2() == 0)
    return node.getRandomKeys().make(graph);
  return node.getRandomKeys().make(graph, {options.seed(), options.seed2()});
}

Results importUniform(GraphBuilder &graph, Invocation &node) {
  Shape shape = node.knownShape(0);
  return drawUniform(graph, makeKey(graph, node), node.getOutputType(), shape);
}

Results importNormal(GraphBuilder &graph, Invocation &node) {
  Shape shape = node.knownShape(0);
  return drawNormal(graph, makeKey(graph, node), node.getOutputType(), shape);
}

Results importMultinomial(GraphBuilder &graph, Invocation &node) {
  Value logits = node.real(0, 2);
  Expr count = node.knownShape(1, "num_samples", 1)[0];
  return graph.convert(drawClasses(graph, makeKey(graph, node), logits, count),
                       node.getOutputType());
}

/// Which of `choices`, whose number is a power of two, each of `positions` has in its low bits.
Value selectByPosition(GraphBuilder &graph, Value positions, ArrayRef<Value> choices) {
  if (choices.size() == 1)
    return choices[0];
  size_t half = choices.size() / 2;
  Value isEarly = graph.map(Eq, {graph.map(And, {positions, double(half)}), 0});
  Value early = selectByPosition(graph, positions, choices.take_front(half));
  return graph.select(isEarly, early, selectByPosition(graph, positions, choices.drop_front(half)));
}

/// A plain function of its state, which is a key and a counter. The result is the bytes of the
/// blocks of successive counters.
Results importBitGenerator(GraphBuilder &graph, Invocation &node) {
  const auto *options =
      node.getStored().builtin_options_2_as<stored::StablehloRngBitGeneratorOptions>();
  stored::RngAlgorithm algorithm = options ? options->algorithm() : stored::RngAlgorithm::DEFAULT;
  if (llvm::StringRef(stored::EnumNameRngAlgorithm(algorithm)).empty())
    return graph.fail("there is no algorithm {0}", int(algorithm));
  bool isThreefry = algorithm == stored::RngAlgorithm::THREEFRY;
  Value state = node.input(0, 1);
  Expr length = graph.extent(state, 0);
  if (elementTypeOf(state) != U64 || (length != 2 && (isThreefry || length != 3)))
    return graph.fail("the state is {0} but must be u64[2], or for Philox u64[3]",
                      typeOf(state).str());
  ElementType type = node.getOutputType(1);
  if (!isInteger(type) || getByteSize(type) < 4)
    return graph.fail("it gives integers of 32 or 64 bits, not {0}", getName(type));
  Shape shape = toShape(node.getOutputFormat(1).declaredShape);
  if (llvm::Error error = checkType(TensorType::get(state.getContext(), type, shape)))
    return graph.fail(std::move(error));

  bool isWide = getByteSize(type) == 8;
  int64_t perBlock = (isThreefry ? 2 : 4) >> isWide;
  Value positions = graph.convert(numberElements(graph, shape), U64);
  Value keyBits = pick(graph, state, 0, 0), start = pick(graph, state, 0, 1);
  Value key = graph.convert(graph.map(Shr, {keyBits, makeWords(graph, {0, 32})}), U32);
  Words<2> counter = splitWords(graph, graph.add(graph.div(positions, double(perBlock)), start));
  SmallVector<Value> block;
  if (isThreefry) {
    llvm::append_range(block, threefry(graph, key, counter));
  } else {
    Words<2> upper = splitWords(graph, length == 3 ? pick(graph, state, 0, 2) : keyBits);
    llvm::append_range(block, philox(graph, key, {counter[0], counter[1], upper[0], upper[1]}));
  }
  if (isWide)
    block = llvm::map_to_vector(llvm::seq(perBlock), [&](int64_t pair) {
      return joinWords(graph, block[2 * pair], block[2 * pair + 1]);
    });
  Value used = graph.convert(graph.dim(ceilDiv(product(shape), perBlock)), U64);
  Value isCounter = graph.map(Eq, {graph.iota(length, 0), 1});
  return {graph.add(state, graph.select(isCounter, used, 0)),
          graph.convert(selectByPosition(graph, positions, block), type)};
}

// clang-format off
const Operator operators[] = {
    {"MULTINOMIAL",                 2, Unquantized, importMultinomial, "Known: the number of samples."},
    {"RANDOM_STANDARD_NORMAL",      1, Unquantized, importNormal, "Known: the shape."},
    {"RANDOM_UNIFORM",              1, Unquantized, importUniform, "Known: the shape."},
    {"STABLEHLO_RNG_BIT_GENERATOR", 1, Unquantized, importBitGenerator,
     "Gives LiteRT's bits, whatever the context's seed."},
};
// clang-format on

} // namespace

const Family randomFamily{"Random numbers", operators};

} // namespace tenon::tflite
