// Reads and checks the two forms in which ONNX stores ensembles of trees.
#include "compiler/import/onnx/ml/Families.h"
#include "compiler/import/onnx/ml/Forest.h"
#include "compiler/import/onnx/ml/Scores.h"

#include <cmath>
#include <set>

namespace tenon::onnx {
namespace {

using enum Function;
using enum ElementType;
using Test = Forest::Test;

constexpr StringRef testNames[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                   "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};

/// In the order in which ONNX numbers them.
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

SmallVector<double> readTensor(Node &node, StringRef name) {
  HostTensor tensor = node.getTensor(name);
  return llvm::map_to_vector(llvm::seq(tensor.getElementCount()),
                             [&](int64_t position) { return tensor.getDouble(position); });
}

/// A list of floats, or the tensor that holds them as doubles.
SmallVector<double> readNumbers(Node &node, const std::string &name) {
  return node.hasAttribute(name + "_as_tensor") ? readTensor(node, name + "_as_tensor")
                                                : node.getFloats(name);
}

/// Attributes that have a value for each of some items. They always get that length.
struct Columns {
  template <typename List>
  List check(const Twine &name, List list) const {
    checkLength(graph, name.str(), list.size(), int64_t(count), items);
    list.resize(count);
    return list;
  }
  SmallVector<int64_t> getInts(const Twine &name) const {
    return check(name, node.getInts(name.str()));
  }
  /// Converters leave out the end of this list, or all of it.
  SmallVector<int64_t> getMissingTracks() const {
    SmallVector<int64_t> tracks = node.getInts("nodes_missing_value_tracks_true");
    tracks.resize(std::max(tracks.size(), count));
    return check("nodes_missing_value_tracks_true", tracks);
  }

  GraphBuilder &graph;
  Node &node;
  size_t count;
  StringRef items;
};

void setFeature(GraphBuilder &graph, Forest &forest, size_t position, int64_t feature) {
  if (feature < 0 || feature >= INT32_MAX)
    graph.fail("{0} tests feature {1}", forest.describe(position), feature);
  forest.nodes[position].feature = feature;
}

void addVote(GraphBuilder &graph, Forest &forest, size_t position, Forest::Vote vote) {
  if (vote.target < 0 || vote.target >= forest.targetCount)
    graph.fail("{0} has a weight for target {1}, but there are {2}", forest.describe(position),
               vote.target, forest.targetCount);
  forest.nodes[position].votes.push_back(vote);
}

/// The older form: nodes have ids within their trees, and the first of each tree is its root. The
/// attributes of the votes start with `prefix`.
Forest readNumberedTrees(GraphBuilder &graph, Node &node, const std::string &prefix,
                         int64_t targetCount) {
  node.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  SmallVector<int64_t> trees = node.getInts("nodes_treeids");
  Columns columns{graph, node, trees.size(), "nodes"};
  SmallVector<int64_t> ids = columns.getInts("nodes_nodeids");
  SmallVector<int64_t> features = columns.getInts("nodes_featureids");
  std::array children{columns.getInts("nodes_falsenodeids"), columns.getInts("nodes_truenodeids")};
  SmallVector<int64_t> tracks = columns.getMissingTracks();
  auto modes = columns.check("nodes_modes", node.getStrings("nodes_modes"));
  auto values = columns.check("nodes_values", readNumbers(node, "nodes_values"));

  Forest forest{.nodes = std::vector<Forest::Node>(trees.size()), .targetCount = targetCount};
  forest.describe = [trees, ids](size_t position) -> std::string {
    return llvm::formatv("node {0} of tree {1}", ids[position], trees[position]);
  };
  // Ids may be any number, including those that LLVM's hash tables keep for themselves.
  std::map<std::pair<int64_t, int64_t>, size_t> positions;
  std::set<int64_t> seenTrees;
  for (size_t at = 0; at < trees.size() && !graph.hasFailed(); ++at) {
    if (!positions.try_emplace({trees[at], ids[at]}, at).second)
      graph.fail("{0} is listed twice", forest.describe(at));
    if (seenTrees.insert(trees[at]).second)
      forest.roots.push_back(at);
  }
  for (size_t at = 0; at < trees.size() && !graph.hasFailed(); ++at) {
    Forest::Node &branch = forest.nodes[at];
    const StringRef *name = llvm::find(testNames, modes[at]);
    if (name == std::end(testNames))
      graph.fail("{0} has the mode \"{1}\", which ONNX does not define", forest.describe(at),
                 modes[at]);
    else if (branch.test = Test(name - testNames); branch.test == Test::Member)
      graph.fail("{0} has the mode BRANCH_MEMBER, which only TreeEnsemble takes",
                 forest.describe(at));
    if (branch.test == Test::Leaf)
      continue;
    setFeature(graph, forest, at, features[at]);
    branch.values = {values[at]};
    branch.passesMissing = tracks[at] == 1;
    for (auto [child, named] : llvm::zip(branch.children, children))
      if (auto found = positions.find({trees[at], named[at]}); found != positions.end())
        child = found->second;
      else
        graph.fail("{0} leads to node {1}, which that tree does not have", forest.describe(at),
                   named[at]);
  }

  SmallVector<int64_t> voters = node.getInts(prefix + "_treeids");
  Columns votes{graph, node, voters.size(), "weights"};
  SmallVector<int64_t> leaves = votes.getInts(prefix + "_nodeids");
  SmallVector<int64_t> targets = votes.getInts(prefix + "_ids");
  auto weights = votes.check(prefix + "_weights", readNumbers(node, prefix + "_weights"));
  // Old converters gave weights to branches too. Nothing reads those.
  for (size_t at = 0; at < voters.size() && !graph.hasFailed(); ++at)
    if (auto found = positions.find({voters[at], leaves[at]}); found != positions.end())
      addVote(graph, forest, found->second, {targets[at], weights[at]});
    else
      graph.fail("weight {0} is for node {1} of tree {2}, which is not there", at, leaves[at],
                 voters[at]);
  return forest;
}

/// The newer form: branches and leaves are two lists, and children are positions in those.
Forest readListedTrees(GraphBuilder &graph, Node &node) {
  node.ignore({"nodes_hitrates"});
  SmallVector<int64_t> features = node.getInts("nodes_featureids");
  SmallVector<int64_t> targets = node.getInts("leaf_targetids");
  size_t branchCount = features.size();
  Columns columns{graph, node, branchCount, "nodes"};
  std::array children{columns.getInts("nodes_falsenodeids"), columns.getInts("nodes_truenodeids")};
  std::array areLeaves{columns.getInts("nodes_falseleafs"), columns.getInts("nodes_trueleafs")};
  SmallVector<int64_t> tracks = columns.getMissingTracks();
  auto modes = columns.check("nodes_modes", readTensor(node, "nodes_modes"));
  auto splits = columns.check("nodes_splits", readTensor(node, "nodes_splits"));
  SmallVector<double> weights = readTensor(node, "leaf_weights"), allMembers;
  checkLength(graph, "leaf_weights", weights.size(), std::ssize(targets), "leaves");
  if (node.hasAttribute("membership_values"))
    allMembers = readTensor(node, "membership_values");

  Forest forest{.nodes = std::vector<Forest::Node>(branchCount + targets.size()),
                .targetCount = node.getInt("n_targets")};
  forest.describe = [branchCount](size_t position) {
    return position < branchCount ? "node " + std::to_string(position)
                                  : "leaf " + std::to_string(position - branchCount);
  };
  ArrayRef<double> members = allMembers;
  for (size_t at = 0; at < branchCount && !graph.hasFailed(); ++at) {
    Forest::Node &branch = forest.nodes[at];
    if (modes[at] >= 0 && modes[at] < double(Test::Leaf))
      branch.test = Test(uint8_t(modes[at]));
    else
      graph.fail("node {0} has the mode {1:f0}, which ONNX does not define", at, modes[at]);
    setFeature(graph, forest, at, features[at]);
    branch.values = {splits[at]};
    branch.passesMissing = tracks[at] == 1;
    if (branch.test == Test::Member) {
      if (members.empty())
        graph.fail("node {0} tests membership, but \"membership_values\" has no set left for it",
                   at);
      branch.values.assign(members.take_until([](double value) { return std::isnan(value); }));
      members = members.drop_front(std::min(branch.values.size() + 1, members.size()));
    }
    for (auto [child, named, isLeaf] : llvm::zip(branch.children, children, areLeaves)) {
      size_t count = isLeaf[at] ? targets.size() : branchCount;
      if (size_t(named[at]) >= count)
        graph.fail("node {0} leads to {1} {2}, but there are {3}", at, isLeaf[at] ? "leaf" : "node",
                   named[at], count);
      child = size_t(named[at]) + (isLeaf[at] ? branchCount : 0);
    }
  }
  for (size_t at = 0; at < targets.size() && !graph.hasFailed(); ++at)
    addVote(graph, forest, branchCount + at, {targets[at], weights[at]});
  for (int64_t root : node.getInts("tree_roots")) {
    if (size_t(root) >= branchCount)
      graph.fail("a tree has the root {0}, but there are {1} nodes", root, branchCount);
    forest.roots.push_back(root);
  }
  return forest;
}

/// Doubles are compared and added as such. Anything else is first converted to f32.
Value readFeatures(GraphBuilder &graph, Node &node) {
  return readRows(graph, node, elementTypeOf(node.input(0)) == F64 ? F64 : F32);
}

Value aggregate(GraphBuilder &graph, Forest forest, Value x, Aggregate kind) {
  auto treeCount = double(forest.roots.size());
  Function combiner = kind == Aggregate::Min ? Min : kind == Aggregate::Max ? Max : Add;
  Value scores = tallyVotes(graph, std::move(forest), x, {combiner}).scores;
  return kind == Aggregate::Average ? graph.div(scores, treeCount) : scores;
}

Value addBase(GraphBuilder &graph, Value scores, ArrayRef<double> base, int64_t count) {
  if (base.empty() || !checkLength(graph, "base_values", base.size(), count, "targets"))
    return scores;
  return graph.add(scores, makeConstant(graph, elementTypeOf(scores), count, base));
}

Results importTreeEnsemble(GraphBuilder &graph, Node &node) {
  int64_t kind = node.getInt("aggregate_function", 1), transform = node.getInt("post_transform", 0);
  if (kind < 0 || kind > int64_t(Aggregate::Max))
    return graph.fail("the attribute \"aggregate_function\" is {0} but must be from 0 to 3", kind);
  if (transform < 0 || transform > int64_t(Transform::Probit))
    return graph.fail("the attribute \"post_transform\" is {0} but must be from 0 to 4", transform);
  Value x = readFeatures(graph, node);
  Value scores = aggregate(graph, readListedTrees(graph, node), x, Aggregate(kind));
  return graph.convert(transformScores(graph, scores, Transform(transform)),
                       elementTypeOf(node.input(0)));
}

Results importTreeEnsembleRegressor(GraphBuilder &graph, Node &node) {
  auto kind = node.getEnum<Aggregate>("aggregate_function", {{"SUM", Aggregate::Sum},
                                                             {"AVERAGE", Aggregate::Average},
                                                             {"MIN", Aggregate::Min},
                                                             {"MAX", Aggregate::Max}});
  int64_t count = node.getInt("n_targets");
  Value x = readFeatures(graph, node);
  Value scores = aggregate(graph, readNumberedTrees(graph, node, "target", count), x, kind);
  scores = addBase(graph, scores, readNumbers(node, "base_values"), count);
  return transformScores(graph, graph.convert(scores, F32), readTransform(node));
}

Results importTreeEnsembleClassifier(GraphBuilder &graph, Node &node) {
  Classes classes(graph, node, "classlabels_int64s");
  int64_t count = classes.getCount();
  Value x = readFeatures(graph, node);
  Forest forest = readNumberedTrees(graph, node, "class", count);
  Transform transform = readTransform(node);
  SmallVector<double> base = readNumbers(node, "base_values");
  SmallVector<int64_t> targets = node.getInts("class_ids");
  // Weights without a sign are shares of a vote, as in a random forest, and otherwise margins.
  bool areShares =
      llvm::none_of(readNumbers(node, "class_weights"), [](double weight) { return weight < 0; });
  bool isOneScore = count == 2 && !targets.empty() && llvm::all_equal(targets);
  bool isCompleted = isOneScore && targets[0] == 0 && base.size() < 2;
  if (isCompleted)
    forest.targetCount = count = 1;
  else if (count == 2 && base.size() == 1)
    base.push_back(0);

  Tally tally = tallyVotes(graph, std::move(forest), x,
                           {.keepsTies = areShares, .needsHasVotes = !isOneScore && base.empty()});
  Value scores = addBase(graph, tally.scores, base, count);
  if (graph.hasFailed())
    return {};
  if (!isOneScore)
    return {
        classes.getBest(tally.hasVotes ? graph.select(tally.hasVotes, scores, -INFINITY) : scores),
        transformScores(graph, graph.convert(scores, F32), transform)};
  Value score = graph.sliceAxis(scores, 1, targets[0], 1);
  Item labels = classes.getLabels(graph.map(Gt, {score, areShares ? 0.5 : 0}));
  score = graph.convert(score, F32);
  if (isCompleted)
    return {labels, completeScores(graph, score, transform, areShares)};
  return {labels,
          transformScores(graph, padAxis(graph, score, 1, targets[0], 1 - targets[0]), transform)};
}

// clang-format off
const Operator operators[] = {
    {"TreeEnsemble",           mlSince(5), 1, importTreeEnsemble},
    {"TreeEnsembleClassifier", mlSince(1), 1, importTreeEnsembleClassifier,
     "See [two classes](classical-models.md#two-classes)."},
    {"TreeEnsembleRegressor",  mlSince(1), 1, importTreeEnsembleRegressor},
};
// clang-format on

} // namespace

const Family treeFamily{"Trees", operators};

} // namespace tenon::onnx
