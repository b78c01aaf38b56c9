// Turns each test into the keys at which its outcome changes, and those into a search.
#include "compiler/import/onnx/ml/Splits.h"

#include <cmath>

namespace tenon::onnx {
namespace {

using enum Function;
using Test = Forest::Test;

/// A set of keys: whether it has 0, and the keys after which that changes, in ascending order.
struct KeySet {
  bool hasLeast = false;
  SmallVector<uint64_t, 2> edges;

  bool hasGreatest() const { return hasLeast != (edges.size() % 2 == 1); }
};

/// The bits of a float order as it does once the negative ones are inverted, and put first.
template <typename Bits, typename Float>
uint64_t getKey(Float value) {
  constexpr Bits sign = Bits(1) << (8 * sizeof(Bits) - 1);
  auto bits = llvm::bit_cast<Bits>(value);
  return bits & sign ? ~bits : bits | sign;
}

/// The greatest key of a feature that is at most `value`, or with `isStrict` below it. That is
/// exact for a threshold that lies between two floats, and for both zeros.
uint64_t findEdge(double value, bool isStrict, ElementType type) {
  auto find = [&]<typename Bits>(Bits, auto nearest) {
    bool isTooGreat = isStrict ? nearest >= value : nearest > value;
    if (nearest == 0)
      nearest = isTooGreat ? -0.0F : 0.0F;
    return getKey<Bits>(nearest) - isTooGreat;
  };
  return type == ElementType::F64 ? find(uint64_t(), value) : find(uint32_t(), float(value));
}

KeySet findPassingKeys(Test test, SmallVector<double> values, ElementType type) {
  KeySet set{.hasLeast = test == Test::Unequal};
  llvm::erase_if(values, [](double value) { return std::isnan(value); });
  llvm::sort(values);
  for (double value : llvm::make_range(values.begin(), llvm::unique(values))) {
    if (test < Test::Equal)
      return {test <= Test::Below,
              {findEdge(value, test == Test::Below || test == Test::AtLeast, type)}};
    for (bool isStrict : {true, false})
      if (uint64_t edge = findEdge(value, isStrict, type);
          !set.edges.empty() && set.edges.back() == edge)
        set.edges.pop_back();
      else
        set.edges.push_back(edge);
  }
  return set;
}

class SplitMaker {
public:
  SplitMaker(const Forest &forest, ElementType type)
      : forest(forest), type(type), made(forest.nodes.size(), unseen),
        parentCounts(forest.nodes.size()) {
    for (const Forest::Node &node : forest.nodes)
      if (node.test != Test::Leaf)
        for (size_t child : node.children)
          ++parentCounts[child];
    for (size_t root : forest.roots)
      ++parentCounts[root];
  }

  llvm::Expected<SplitForest> run() {
    // Trees may be far deeper than the call stack.
    std::vector<size_t> path;
    for (size_t root : forest.roots) {
      for (path = {root}; !path.empty();) {
        size_t position = path.back();
        if (made[position] < open) {
          path.pop_back();
          continue;
        }
        made[position] = open;
        const Forest::Node &node = forest.nodes[position];
        if (node.test == Test::Leaf) {
          made[position] = addLeaf(position);
          continue;
        }
        Branch branch = readBranch(node);
        auto *next = llvm::find_if(branch.children, [&](size_t at) { return made[at] >= open; });
        if (next == branch.children.end())
          made[position] = addBranch(node, branch);
        else if (made[*next] == open)
          return makeError("{0} leads back to itself; a tree cannot have a cycle",
                           forest.describe(*next));
        else
          path.push_back(*next);
      }
      result.roots.push_back(made[root]);
    }
    return std::move(result);
  }

private:
  static constexpr size_t unseen = SIZE_MAX, open = SIZE_MAX - 1;

  struct Branch {
    SmallVector<double> values;
    std::array<size_t, 2> children;
    bool passesMissing;
  };

  /// Converters spell a set as a row of equalities with one outcome, which a search does in fewer
  /// steps.
  Branch readBranch(const Forest::Node &node) const {
    Branch branch{llvm::to_vector_of<double>(node.values), node.children,
                  node.passesMissing || node.test == Test::Unequal};
    while (node.test == Test::Equal && parentCounts[branch.children[0]] == 1) {
      const Forest::Node &next = forest.nodes[branch.children[0]];
      if (next.test != Test::Equal || next.feature != node.feature ||
          next.children[1] != node.children[1])
        break;
      llvm::append_range(branch.values, next.values);
      branch.passesMissing |= next.passesMissing;
      branch.children[0] = next.children[0];
    }
    return branch;
  }

  static int64_t joinTargets(int64_t a, int64_t b) {
    return a == Split::noTarget || a == b ? b : b == Split::noTarget ? a : Split::severalTargets;
  }

  size_t add(const Split &split) {
    result.splits.push_back(split);
    return result.splits.size() - 1;
  }

  size_t addLeaf(size_t position) {
    Split leaf{.leaf = position};
    for (const Forest::Vote &vote : forest.nodes[position].votes)
      leaf.target = joinTargets(leaf.target, vote.target);
    return add(leaf);
  }

  size_t addBranch(const Forest::Node &node, const Branch &branch) {
    KeySet set = findPassingKeys(node.test, branch.values, type);
    // A NaN joins the end that has its outcome. Failing that, it is the key 0, which no number is.
    if (set.hasLeast != branch.passesMissing && set.hasGreatest() != branch.passesMissing) {
      set.edges.insert(set.edges.begin(), 0);
      set.hasLeast = branch.passesMissing;
    }
    return addSearch({set.hasLeast != branch.passesMissing, node.feature}, set.edges,
                     {made[branch.children[set.hasLeast]], made[branch.children[!set.hasLeast]]});
  }

  /// Keys go to `outcomes[0]` up to the first edge, and to the other one after each.
  size_t addSearch(KeyColumn column, ArrayRef<uint64_t> edges, std::array<size_t, 2> outcomes) {
    if (edges.empty() || outcomes[0] == outcomes[1])
      return outcomes[0];
    size_t middle = edges.size() / 2;
    size_t low = addSearch(column, edges.take_front(middle), outcomes);
    size_t high = addSearch(column, edges.drop_front(middle + 1),
                            {outcomes[(middle + 1) % 2], outcomes[middle % 2]});
    const Split &a = result.splits[low], &b = result.splits[high];
    return add({.depth = std::max(a.depth, b.depth) + 1,
                .column = column,
                .threshold = edges[middle],
                .children = {low, high},
                .target = joinTargets(a.target, b.target)});
  }

  const Forest &forest;
  ElementType type;
  /// The split of each node.
  std::vector<size_t> made;
  std::vector<size_t> parentCounts;
  SplitForest result;
};

} // namespace

llvm::Expected<SplitForest> makeSplits(const Forest &forest, ElementType type) {
  return SplitMaker(forest, type).run();
}

Value makeKeys(GraphBuilder &graph, Value x, ArrayRef<KeyColumn> columns) {
  bool isWide = elementTypeOf(x) == ElementType::F64;
  ElementType type = isWide ? ElementType::I64 : ElementType::I32;
  int width = isWide ? 64 : 32;
  SmallVector<Value> parts;
  for (bool isMissingGreatest : {false, true}) {
    std::vector<int32_t> features;
    for (const KeyColumn &column : columns)
      if (column.isMissingGreatest == isMissingGreatest)
        features.push_back(int32_t(column.feature));
    Value positions =
        graph.constant(HostTensor::from<int32_t>(ElementType::I32, std::ssize(features), features));
    Value values = graph.take(x, positions, 1), bits = graph.bitCast(values, type);
    Value flips = graph.map(Or, {graph.map(Shr, {bits, width - 1}), -std::ldexp(1, width - 1)});
    parts.push_back(graph.select(graph.map(IsNan, {values}), isMissingGreatest ? -1 : 0,
                                 graph.map(Xor, {bits, flips})));
  }
  return graph.bitCast(graph.concat(parts, 1), isWide ? ElementType::U64 : ElementType::U32);
}

} // namespace tenon::onnx
