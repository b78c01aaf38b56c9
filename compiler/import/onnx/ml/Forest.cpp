// A forest becomes one table, and a walk without branches that fusion makes one kernel of.
//
// A slot of the table is two words: a threshold, and a link that packs a column of keys with the
// slot of the first child. The second child follows it, so a step is
//     slot = link.child + (keys[link.column] > threshold).
// A leaf links to itself and to a column of zeros, and has its votes in place of a threshold. So
// trees walk side by side for as many steps as the deepest takes, and the table grows only with
// the number of nodes.
#include "compiler/import/onnx/ml/Forest.h"

#include "compiler/dialect/Limits.h"
#include "compiler/import/onnx/ml/Splits.h"

#include <cmath>
#include <map>
#include <set>

namespace tenon::onnx {
namespace {

using enum Function;
using enum ElementType;

/// A kernel walks so many trees side by side.
constexpr int64_t laneCount = 8;
/// All rows go through so many trees, which stay in the cache, before they go on to the next.
constexpr int64_t blockTrees = 64;
/// Deeper trees are walked in a loop, `loopedSteps` at a time.
constexpr int64_t maxUnrolledSteps = 12, loopedSteps = 8;
/// Shallow trees get code of their own if that saves each row so many steps.
constexpr int64_t minSavedSteps = 256;
constexpr int64_t maxTargetCount = 1 << 20;

double getNeutral(Function combiner) {
  return combiner == Add ? 0 : combiner == Min ? INFINITY : -INFINITY;
}

/// Trees that take the same number of steps. Their roots are the slots from `firstSlot` on, as
/// [blockCount, teams, blockLength].
struct Group {
  int64_t depth, firstSlot, blockCount, blockLength;
};

class ForestWalker {
public:
  ForestWalker(GraphBuilder &graph, const Forest &forest, SplitForest trees, Value x,
               const TallyOptions &options)
      : graph(graph), forest(forest), splits(std::move(trees.splits)), x(x), options(options),
        type(elementTypeOf(x)), rows(graph.extent(x, 0)) {
    formTeams(trees.roots);
    formGroups();
  }

  Value tally() {
    buildTables();
    if (graph.hasFailed())
      return x;
    ElementType sumType = options.keepsTies ? F64 : type;
    Value total = graph.splat(sumType, {rows, forest.targetCount}, getNeutral(options.combiner));
    for (const Group &group : groups) {
      Value roots = listRoots(group);
      auto addBlock = [&](const Expr &block, ValueRange carried) -> SmallVector<Value> {
        Value leaves = walk(pick(graph, roots, 0, block), group.depth);
        Value votes = graph.convert(readVotes(leaves), sumType);
        int64_t axis = isByTarget ? 2 : 1;
        Value combined = graph.squeeze(graph.reduce(options.combiner, votes, axis), axis);
        return {graph.map(options.combiner, {carried[0], combined})};
      };
      SmallVector<Value> results = iterate(graph, group.blockCount, total, addBlock);
      total = results.empty() ? total : results[0];
    }
    return graph.convert(total, type);
  }

private:
  //===--- Which trees walk together ---===//

  /// Where each tree votes for one target, as in boosting, the trees of a target are a team, and a
  /// leaf is a number. Otherwise all are one team, and a leaf is a row of `leafRows`.
  void formTeams(std::vector<size_t> roots) {
    llvm::erase_if(roots, [&](size_t root) { return splits[root].target == Split::noTarget; });
    llvm::sort(roots, [&](size_t a, size_t b) {
      return std::pair(-splits[a].depth, a) < std::pair(-splits[b].depth, b);
    });
    teams.resize(forest.targetCount);
    for (size_t root : roots) {
      isByTarget &= splits[root].target != Split::severalTargets;
      if (isByTarget)
        teams[splits[root].target].push_back(root);
    }
    isByTarget &= getTeamLength() * forest.targetCount <= 4 * std::ssize(roots);
    if (!isByTarget)
      teams = {roots};
  }

  int64_t getTeamLength() const {
    return std::ssize(
        *llvm::max_element(teams, [](auto &a, auto &b) { return a.size() < b.size(); }));
  }

  /// Of the deepest tree that has this place in its team.
  int64_t getDepthAt(int64_t place) const {
    int64_t depth = 0;
    for (const std::vector<size_t> &team : teams)
      if (place < std::ssize(team))
        depth = std::max(depth, splits[team[place]].depth);
    return depth;
  }

  /// Also gives the roots their slots. Trees without votes fill up the blocks.
  void formGroups() {
    size_t filler = splits.size();
    splits.push_back({.leaf = forest.nodes.size()});
    int64_t length = getTeamLength(), teamCount = std::ssize(teams);
    int64_t longestBlock = std::max(blockTrees / teamCount / laneCount, int64_t(1)) * laneCount;
    for (int64_t begin = 0, end = 0; begin < length; begin = end) {
      int64_t depth = getDepthAt(begin);
      auto isWorthOwnCode = [&](int64_t place) {
        int64_t saved = depth - getDepthAt(place);
        return 4 * saved >= depth && saved * (length - place) * teamCount >= minSavedSteps;
      };
      do
        end += laneCount;
      while (end < length && !isWorthOwnCode(end));
      int64_t count = std::min(end, length) - begin;
      int64_t blockCount = llvm::divideCeilSigned(count, longestBlock);
      int64_t blockLength = llvm::divideCeilSigned(count, blockCount);
      if (count > laneCount)
        blockLength = int64_t(llvm::alignTo(blockLength, laneCount));
      groups.push_back({depth, std::ssize(slots), blockCount, blockLength});
      end = begin;
      for (int64_t block = 0; block < blockCount; ++block, end += blockLength)
        for (const std::vector<size_t> &team : teams)
          for (int64_t place : llvm::seq(end, end + blockLength))
            slots.push_back(place < std::ssize(team) ? team[place] : filler);
    }
  }

  //===--- The tables ---===//

  /// Gives each split's children two slots, level by level within a tree. A split with several
  /// parents is in several slots, which all link to those two.
  std::vector<size_t> placeChildren() {
    std::vector<size_t> firstChildren(splits.size());
    auto place = [&](size_t split) {
      if (splits[split].isLeaf() || firstChildren[split] != 0)
        return;
      firstChildren[split] = slots.size();
      llvm::append_range(slots, splits[split].children);
    };
    for (size_t root = 0, rootCount = slots.size(), next = rootCount; root < rootCount; ++root)
      for (place(slots[root]); next < slots.size(); ++next)
        place(slots[next]);
    return firstChildren;
  }

  /// The bits of a leaf's one score, or the number of its row of scores.
  uint64_t encodeLeaf(const Split &leaf) {
    std::map<int64_t, double> scores;
    if (leaf.leaf < forest.nodes.size())
      for (auto [target, weight] : forest.nodes[leaf.leaf].votes) {
        double &score = scores.try_emplace(target, getNeutral(options.combiner)).first->second;
        score = options.combiner == Add   ? score + weight
                : options.combiner == Min ? std::min(score, weight)
                                          : std::max(score, weight);
      }
    auto getBits = [&](double score) -> uint64_t {
      return type == F64 ? llvm::bit_cast<uint64_t>(score) : llvm::bit_cast<uint32_t>(float(score));
    };
    if (isByTarget)
      return getBits(scores.empty() ? getNeutral(options.combiner) : scores.begin()->second);
    LeafRow row;
    for (auto [target, score] : scores)
      row.emplace_back(target, getBits(score));
    return leafRows.try_emplace(std::move(row), leafRows.size()).first->second;
  }

  /// Stores the low bytes of `word` as an element.
  static void setBits(HostTensor &tensor, size_t position, uint64_t word) {
    size_t size = getByteSize(tensor.getElementType());
    std::memcpy(tensor.getMutableData() + position * size, &word, size);
  }

  void buildTables() {
    std::vector<size_t> firstChildren = placeChildren();
    std::set<KeyColumn> used;
    for (size_t split : slots)
      if (!splits[split].isLeaf())
        used.insert(splits[split].column);
    std::vector<KeyColumn> columns(used.begin(), used.end());
    // With a power of two of columns, a link cannot name one that is not there.
    columnBits = llvm::bit_width(columns.size());
    bool isWide = type == F64 || columnBits + llvm::bit_width(slots.size()) > 32;
    wordType = isWide ? U64 : U32;

    HostTensor words(wordType, {std::ssize(slots), 2});
    llvm::DenseMap<size_t, uint64_t> leaves;
    for (auto [slot, position] : llvm::enumerate(slots)) {
      const Split &split = splits[position];
      if (split.isLeaf() && !leaves.contains(position))
        leaves[position] = encodeLeaf(split);
      uint64_t column = split.isLeaf() ? columns.size()
                                       : llvm::lower_bound(columns, split.column) - columns.begin();
      uint64_t child = split.isLeaf() ? slot : firstChildren[position];
      setBits(words, 2 * slot, split.isLeaf() ? leaves[position] : split.threshold);
      setBits(words, 2 * slot + 1, child << columnBits | column);
    }
    table = graph.constant(words);
    if (!columns.empty())
      keys = padAxis(graph, graph.convert(makeKeys(graph, x, columns), wordType), 1, 0,
                     (int64_t(1) << columnBits) - std::ssize(columns));
    if (!isByTarget)
      buildLeafTable();
  }

  void buildLeafTable() {
    int64_t voteCount = 0, count = std::ssize(leafRows) * forest.targetCount;
    for (const LeafRow &row : llvm::make_first_range(leafRows))
      voteCount += std::ssize(row);
    if (int64_t limit = getMaxUnpackedBytes(voteCount * 8); count * getByteSize(type) > limit) {
      graph.fail("its {0} distinct leaves for {1} targets come to more than {2} MiB, which is the "
                 "limit",
                 leafRows.size(), forest.targetCount, limit >> 20);
      return;
    }
    HostTensor scores(type, {std::ssize(leafRows), forest.targetCount});
    for (int64_t position : llvm::seq(count))
      scores.set(position, getNeutral(options.combiner));
    for (const auto &[row, number] : leafRows)
      for (auto [target, bits] : row)
        setBits(scores, number * forest.targetCount + target, bits);
    leafTable = graph.constant(scores);
  }

  //===--- The walk ---===//

  Value readWord(Value positions, int64_t word) {
    return graph.gather(table, {positions, graph.scalar(U32, double(word))}, {-1, -1},
                        shapeOf(positions));
  }

  /// Changes nothing, but shows the back end that it need not check the index.
  Value limitIndex(Value index, size_t count) { return graph.map(Min, {index, double(count - 1)}); }

  Value advance(Value positions, int64_t steps) {
    for (int64_t step = 0; step < steps; ++step) {
      Value link = readWord(positions, 1);
      Value column = graph.map(And, {link, std::ldexp(1, columnBits) - 1});
      Value key = graph.gather(keys, column, {0, -1}, shapeOf(positions));
      Value isAbove = graph.convert(graph.map(Gt, {key, readWord(positions, 0)}), wordType);
      positions = limitIndex(graph.add(graph.map(Shr, {link, columnBits}), isAbove), slots.size());
    }
    return positions;
  }

  /// [blocks, teams, trees]
  Value listRoots(const Group &group) {
    HostTensor roots(wordType, {group.blockCount, std::ssize(teams), group.blockLength});
    for (int64_t position : llvm::seq(roots.getElementCount()))
      setBits(roots, position, group.firstSlot + position);
    return graph.constant(roots);
  }

  /// The leaf in which each row ends, for each tree of a block: [rows, teams, trees].
  Value walk(Value roots, int64_t depth) {
    Shape shape{rows, graph.extent(roots, 0), graph.extent(roots, 1)};
    Value positions = graph.broadcast(limitIndex(roots, slots.size()), shape);
    if (depth <= maxUnrolledSteps)
      return readWord(advance(positions, depth), 0);
    int64_t rounds = llvm::divideCeilSigned(depth, loopedSteps);
    SmallVector<Value> last = graph.loop(rounds, positions, [&](const Expr &, ValueRange carried) {
      return SmallVector<Value>{
          advance(limitIndex(carried[0], slots.size()), llvm::divideCeilSigned(depth, rounds))};
    });
    return readWord(last.empty() ? positions : last[0], 0);
  }

  /// [rows, targets, trees] by target, and otherwise [rows, trees, targets].
  Value readVotes(Value leaves) {
    if (isByTarget)
      return graph.bitCast(graph.convert(leaves, type == F64 ? U64 : U32), type);
    return graph.take(leafTable, limitIndex(graph.squeeze(leaves, 1), leafRows.size()), 0);
  }

  /// Targets, and the bits of their scores.
  using LeafRow = std::vector<std::pair<int64_t, uint64_t>>;

  GraphBuilder &graph;
  const Forest &forest;
  std::vector<Split> splits;
  Value x;
  const TallyOptions &options;
  ElementType type, wordType = U32;
  Expr rows;

  bool isByTarget = true;
  /// Roots, deepest first.
  std::vector<std::vector<size_t>> teams;
  std::vector<Group> groups;
  /// The split in each slot.
  std::vector<size_t> slots;
  std::map<LeafRow, uint64_t> leafRows;
  int columnBits = 0;
  Value table, keys, leafTable;
};

/// For each target, whether some leaf votes for it; or nothing if that depends on the row. It does
/// not where all the leaves of some tree vote for the target.
std::optional<std::vector<uint8_t>> findSureVotes(const Forest &forest, const SplitForest &trees) {
  // Sets are only worked out for a tree's commonest case: every leaf has the same targets.
  constexpr size_t mixed = SIZE_MAX;
  std::vector<size_t> typicalLeaves;
  std::vector<uint8_t> isPossible(forest.targetCount), isSure(forest.targetCount);
  for (const Split &split : trees.splits) {
    if (split.isLeaf()) {
      for (const Forest::Vote &vote : forest.nodes[split.leaf].votes)
        isPossible[vote.target] = true;
      typicalLeaves.push_back(split.leaf);
      continue;
    }
    size_t a = typicalLeaves[split.children[0]], b = typicalLeaves[split.children[1]];
    bool isSame = a != mixed && b != mixed &&
                  (a == b || std::ranges::equal(forest.nodes[a].votes, forest.nodes[b].votes, {},
                                                &Forest::Vote::target, &Forest::Vote::target));
    typicalLeaves.push_back(isSame ? a : mixed);
  }
  for (size_t root : trees.roots)
    if (typicalLeaves[root] != mixed)
      for (const Forest::Vote &vote : forest.nodes[typicalLeaves[root]].votes)
        isSure[vote.target] = true;
  return isSure == isPossible ? std::optional(isSure) : std::nullopt;
}

} // namespace

Tally tallyVotes(GraphBuilder &graph, Forest forest, Value x, const TallyOptions &options) {
  int64_t targetCount = forest.targetCount;
  if (targetCount < 1 || targetCount > maxTargetCount)
    graph.fail("it has {0} targets, but must have from 1 to {1}", targetCount, maxTargetCount);
  if (graph.hasFailed())
    return {x, x};
  llvm::Expected<SplitForest> trees = makeSplits(forest, elementTypeOf(x));
  if (!trees)
    return {graph.fail(trees.takeError()), x};
  int64_t lastFeature = -1;
  for (const Split &split : trees->splits)
    lastFeature = std::max(lastFeature, split.isLeaf() ? -1 : split.column.feature);
  graph.require(graph.extent(x, 1) - lastFeature - 1,
                "a tree tests feature {0}, but the input has {1} features",
                {lastFeature, graph.extent(x, 1)});
  if (graph.hasFailed())
    return {x, x};

  auto walk = [&] { return ForestWalker(graph, forest, *trees, x, options).tally(); };
  Tally tally{walk()};
  if (!options.needsHasVotes && options.combiner == Add)
    return tally;
  if (std::optional<std::vector<uint8_t>> sure = findSureVotes(forest, *trees)) {
    tally.hasVotes = graph.constant(HostTensor::from<uint8_t>(Bool, targetCount, *sure));
  } else {
    for (Forest::Node &node : forest.nodes)
      for (Forest::Vote &vote : node.votes)
        vote.weight = 1;
    tally.hasVotes = graph.map(Ne, {walk(), getNeutral(options.combiner)});
  }
  if (options.combiner != Add)
    tally.scores = graph.select(tally.hasVotes, tally.scores, 0);
  return tally;
}

} // namespace tenon::onnx
