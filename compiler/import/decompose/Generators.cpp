// The rounds are maps over the counters. What they take from the key is one short vector, which a
// kernel of its own computes, so that theirs has room for the ops that use the numbers.
#include "compiler/import/decompose/Generators.h"

namespace tenon {
namespace {

using enum Function;
using enum ElementType;

Value rotateLeft(GraphBuilder &graph, Value word, int count) {
  return graph.map(Or, {graph.map(Shl, {word, count}), graph.map(Shr, {word, 32 - count})});
}

/// One word of a key schedule: the xor of some of the key's words and of `flips`, plus `addend`.
struct Subkey {
  bool hasFirst, hasSecond;
  uint32_t flips, addend;
};

Value scheduleKey(GraphBuilder &graph, Value key, ArrayRef<Subkey> subkeys) {
  auto list = [&](auto get) { return makeWords(graph, llvm::map_to_vector(subkeys, get)); };
  Value first = graph.map(
      And, {pick(graph, key, 0, 0), list([](Subkey word) { return word.hasFirst ? ~0U : 0; })});
  Value second = graph.map(
      And, {pick(graph, key, 0, 1), list([](Subkey word) { return word.hasSecond ? ~0U : 0; })});
  Value flipped = graph.map(
      Xor, {graph.map(Xor, {first, second}), list([](Subkey word) { return word.flips; })});
  return graph.add(flipped, list([](Subkey word) { return word.addend; }));
}

} // namespace

Words<2> threefry(GraphBuilder &graph, Value key, Words<2> counter) {
  constexpr uint32_t parity = 0x1BD11BDA, groupCount = 5;
  constexpr int rotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  // The key is extended by a third word, and a pair of the three goes in around each group.
  SmallVector<Subkey> subkeys;
  for (uint32_t group : llvm::seq(groupCount + 1))
    for (uint32_t side : {0, 1}) {
      uint32_t word = (group + side) % 3;
      subkeys.push_back({word != 1, word != 0, word == 2 ? parity : 0, side * group});
    }
  Value schedule = scheduleKey(graph, key, subkeys);
  auto &[x, y] = counter;
  auto inject = [&](int64_t group) {
    x = graph.add(x, pick(graph, schedule, 0, 2 * group));
    y = graph.add(y, pick(graph, schedule, 0, 2 * group + 1));
  };
  inject(0);
  for (uint32_t group : llvm::seq(groupCount)) {
    for (int rotation : rotations[group % 2]) {
      x = graph.add(x, y);
      y = graph.map(Xor, {rotateLeft(graph, y, rotation), x});
    }
    inject(group + 1);
  }
  return counter;
}

Words<4> philox(GraphBuilder &graph, Value key, Words<4> counter) {
  constexpr uint32_t multipliers[] = {0xD2511F53, 0xCD9E8D57}, bumps[] = {0x9E3779B9, 0xBB67AE85};
  constexpr uint32_t roundCount = 10;
  SmallVector<Subkey> subkeys;
  for (uint32_t round : llvm::seq(roundCount))
    for (uint32_t side : {0, 1})
      subkeys.push_back({side == 0, side == 1, 0, round * bumps[side]});
  Value schedule = scheduleKey(graph, key, subkeys);
  for (int64_t round : llvm::seq(roundCount)) {
    auto multiply = [&](size_t side) {
      return splitWords(graph, graph.mul(graph.convert(counter[2 * side], U64), multipliers[side]));
    };
    auto mix = [&](Value high, int64_t side) {
      return graph.map(Xor, {graph.map(Xor, {high, counter[2 * side + 1]}),
                             pick(graph, schedule, 0, 2 * round + side)});
    };
    Words<2> first = multiply(0), second = multiply(1);
    counter = {mix(second[1], 0), second[0], mix(first[1], 1), first[0]};
  }
  return counter;
}

Value makeWords(GraphBuilder &graph, ArrayRef<uint32_t> words) {
  return graph.constant(HostTensor::from<uint32_t>(U32, std::ssize(words), words));
}

Words<2> splitWords(GraphBuilder &graph, Value wide) {
  return {graph.convert(wide, U32), graph.convert(graph.map(Shr, {wide, 32}), U32)};
}

Value joinWords(GraphBuilder &graph, Value low, Value high) {
  return graph.map(Or, {graph.map(Shl, {graph.convert(high, U64), 32}), low});
}

Value numberElements(GraphBuilder &graph, ShapeRef shape) {
  return graph.reshape(graph.iota(product(shape), 0), shape);
}

} // namespace tenon
