// Loop. A tenon.loop carries and stacks tensors of one shape, so a tensor that grows is carried
// padded, beside its extent, and a sequence is stacked. What that takes shows only once the body
// has been built, so it may be built again.
#include "compiler/dialect/Sizes.h"
#include "compiler/import/RandomKeys.h"
#include "compiler/import/decompose/DataExtents.h"
#include "compiler/import/onnx/families/Bodies.h"

namespace tenon::onnx {
namespace {

using enum Function;

bool isKnownTrue(Node &node, Value condition) { return node.findExprs(condition) == Shape{1}; }

/// A loop of constant length runs at compile time if it carries a sequence, which may then be used
/// in any way.
Results unrollLoop(GraphBuilder &graph, Node &node, size_t scanCount) {
  constexpr int64_t maxIterations = 4096;
  int64_t count = node.hasInput(0) ? node.knownInt(0, "M") : INT64_MAX;
  bool continues = !node.hasInput(1) || node.knownInt(1, "cond") != 0;
  Results carried;
  for (size_t index : llvm::seq<size_t>(2, node.getInputCount()))
    carried.push_back(node.getItem(index));
  SmallVector<SmallVector<Value>> scans(scanCount);
  for (int64_t iteration = 0; continues && iteration < count && !graph.hasFailed(); ++iteration) {
    if (iteration == maxIterations)
      return graph.fail("a loop that carries a sequence may run at most {0} times", maxIterations);
    Results arguments{graph.dim(iteration), graph.scalar(ElementType::Bool, 1)};
    arguments.append(carried);
    Results items = node.inlineSubgraph("body", arguments);
    if (llvm::any_of(items, [](const Item &item) { return item.kind == Item::Failed; }))
      return Results(node.getOutputCount(), Item::Failed);
    if (items.size() != 1 + carried.size() + scanCount || !items[0].tensor ||
        !llvm::all_of(ArrayRef<Item>(items).take_back(scanCount),
                      [](const Item &item) { return item.tensor; }))
      return graph.fail("the body must give a condition, {0} carried values and {1} tensors",
                        carried.size(), scanCount);
    continues = !node.hasInput(1) || isKnownTrue(node, items[0].tensor);
    if (!continues && node.findExprs(items[0].tensor) != Shape{0})
      return graph.fail("a loop that carries a sequence needs a condition that is constant");
    std::copy_n(items.begin() + 1, carried.size(), carried.begin());
    for (auto [scan, item] : llvm::zip(scans, ArrayRef<Item>(items).take_back(scanCount)))
      scan.push_back(item.tensor);
  }
  for (ArrayRef<Value> scan : scans)
    carried.push_back(stack(graph, scan, 0));
  return carried;
}

/// The trip count, unless it is just a way to spell "for ever".
std::optional<Expr> readTripCount(Node &node) {
  Shape given = node.knownAmounts(0, "M");
  Expr count = max(given.size() == 1 ? given[0] : node.knownExpr(0, "M"), 0);
  return provablyLess(INT32_MAX - 1, count) ? std::nullopt : std::optional(count);
}

/// That, if it is known or has a bound.
std::optional<Expr> findTripCount(GraphBuilder &graph, Node &node, bool isNeeded) {
  if (!node.hasInput(0))
    return std::nullopt;
  if (Value given = node.input(0);
      !node.findExprs(given) && (!isNeeded || !node.getDataExtents().getExprs(given)))
    return std::nullopt;
  return readTripCount(node);
}

/// An extent of carried tensors that changes from one iteration to the next.
struct Growth {
  /// The carried values and their axes that have it.
  SmallVector<std::pair<size_t, size_t>> places;
  Expr first, second;
  /// The most that it reaches, once that is known.
  std::optional<Expr> room;
  /// Whether it reaches just that if the loop does not end early.
  bool isExact = false;
  /// Whether only running the loop can tell its room.
  bool isOpen = false;
};

/// A sequence to which each iteration appends a tensor.
struct List {
  size_t input;
  /// If the tensors differ on an axis, they are padded there.
  std::optional<int64_t> raggedAxis;
  std::optional<Expr> room;
};

class LoopImporter {
public:
  LoopImporter(GraphBuilder &graph, Node &node, size_t scanCount)
      : graph(graph), node(node), bodies(graph, node), scanCount(scanCount),
        truth(graph.scalar(ElementType::Bool, 1)) {
    for (size_t index : llvm::seq<size_t>(2, node.getInputCount()))
      if (node.getItem(index).kind == Item::Sequence)
        lists.push_back({index});
      else
        tensors.push_back(node.input(index));
    count = findTripCount(graph, node, /*isNeeded=*/scanCount + lists.size() > 0);
  }

  Results run() {
    SmallVector<Value> results;
    RandomKeys keys = node.getRandomKeys();
    while (!graph.hasFailed()) {
      isRevised = false;
      node.getRandomKeys() = keys; // A run that measures must draw what the real one does.
      results = build();
      if (graph.hasFailed() || (!isRevised && llvm::none_of(lists, isUnmeasured)))
        break;
      if (isRevised) {
        node.discard(results[0].getDefiningOp());
        if (needsCount && !std::exchange(hasReadCount, true))
          count = readTripCount(node);
        node.getRandomKeys() = keys;
        if (llvm::any_of(growths, lacksRoom))
          searchRoom();
        continue;
      }
      // That loop has found the longest tensor of each list, and is good for nothing else.
      for (size_t next = countCarried(); List &list : llvm::make_filter_range(lists, isUnmeasured))
        list.room = graph.size(results[next++], std::nullopt, "longest");
    }
    return bodies.finishItems(graph.hasFailed() ? Results(truth) : collect(results));
  }

private:
  static bool isUnmeasured(const List &list) { return list.raggedAxis && !list.room; }
  static bool lacksRoom(const Growth &growth) { return growth.isOpen && !growth.room; }
  /// The condition, the tensors and their changing extents.
  size_t countCarried() const { return 1 + tensors.size() + growths.size(); }

  /// A trip count that the loop itself cannot have becomes part of its condition.
  Value getCondition(Value given, const Expr &iteration) {
    Value condition = node.hasInput(1) && !isKnownTrue(node, given)
                          ? graph.reshape(graph.convert(given, ElementType::Bool), {})
                          : truth;
    if (count || !node.hasInput(0))
      return condition;
    return graph.map(And, {condition, graph.map(Lt, {graph.dim(iteration), node.scalarInput(0)})});
  }

  /// Runs the loop in ever more room, until that holds all that it carries. A run that is too tight
  /// ends there, so together those cost a fraction of the last.
  void searchRoom() {
    constexpr int64_t leastRoom = 64, factor = 4;
    auto open =
        llvm::to_vector(llvm::make_pointer_range(llvm::make_filter_range(growths, lacksRoom)));
    auto setRoom = [&](Value number) {
      Expr room = graph.size(number, std::nullopt, "room");
      for (Growth *growth : open)
        growth->room = room;
      return room;
    };
    Expr first;
    for (const Growth *growth : open)
      first = max(first, growth->first);
    Value start = graph.dim(max(first * factor, leastRoom));
    setRoom(graph.loopWhile(std::nullopt, {truth, start}, [&](const Expr &, ValueRange outer) {
      node.getRandomKeys().repeatIn(graph.getOpBuilder().getBlock()->getParentOp());
      Value room = graph.dim(setRoom(outer[1]));
      SmallVector<Value> initial{getCondition(node.optionalInput(1), 0)};
      pack(initial, tensors);
      initial.push_back(graph.dim(first));
      Value most =
          graph
              .loopWhile(count, initial,
                         [&](const Expr &iteration, ValueRange carried) {
                           isSearching = true;
                           SmallVector<Value> values = buildBody(iteration, carried);
                           isSearching = false;
                           if (values.empty())
                             return SmallVector<Value>(carried);
                           Value longest = carried.back();
                           for (auto [growth, extent] :
                                llvm::zip(growths, llvm::drop_begin(values, 1 + tensors.size())))
                             if (growth.isOpen)
                               longest = graph.map(Max, {longest, extent});
                           values[0] = graph.map(And, {values[0], graph.map(Le, {longest, room})});
                           values.push_back(longest);
                           return values;
                         })
              .back();
      Value isTight = graph.map(Gt, {most, room});
      return SmallVector<Value>{isTight, graph.select(isTight, graph.mul(most, factor), most)};
    })[1]);
  }

  /// Appends `values` as they are carried: padded, and followed by their extents.
  void pack(SmallVector<Value> &carried, SmallVector<Value> values) {
    SmallVector<Value> extents;
    for (const Growth &growth : growths) {
      Expr extent = shapeOf(values[growth.places[0].first])[growth.places[0].second];
      extents.push_back(graph.dim(extent));
      for (auto [position, axis] : growth.places) {
        Value &value = values[position];
        graph.unify(extent, shapeOf(value)[axis],
                    "carried values that start with one extent come to have {0} and {1}");
        value = padTo(value, int64_t(axis), growth.room.value_or(growth.first));
      }
    }
    carried.append(values);
    carried.append(extents);
  }

  Value padTo(Value value, int64_t axis, const Expr &room) {
    value = padAxis(graph, value, axis, 0, max(room - graph.extent(value, axis), 0));
    return graph.sliceAxis(value, axis, 0, room);
  }

  /// The tensors among `carried`, at these extents of `growths`.
  SmallVector<Value> unpack(ValueRange carried, ShapeRef extents) {
    SmallVector<Value> values(carried.slice(1, tensors.size()));
    for (auto [growth, extent] : llvm::zip(growths, extents))
      for (auto [position, axis] : growth.places)
        values[position] = graph.sliceAxis(values[position], int64_t(axis), 0, extent);
    return values;
  }

  SmallVector<Value> build() {
    SmallVector<Value> initial{getCondition(node.optionalInput(1), 0)};
    pack(initial, tensors);
    initial.append(llvm::count_if(lists, isUnmeasured), graph.dim(0));
    if (graph.hasFailed())
      return initial;
    return graph.loopWhile(count, initial, [&](const Expr &iteration, ValueRange carried) {
      SmallVector<Value> values = buildBody(iteration, carried);
      if (!isRevised && !graph.hasFailed())
        return values;
      values.assign(carried.begin(), carried.end());
      values[0] = graph.scalar(ElementType::Bool, 0);
      return values;
    });
  }

  SmallVector<Value> buildBody(const Expr &iteration, ValueRange carried) {
    Shape extents;
    for (auto [growth, extent] : llvm::zip(growths, carried.drop_front(1 + tensors.size())))
      extents.push_back(graph.size(extent, growth.room, "carried"));
    SmallVector<Value> before = unpack(carried, extents);
    auto declare = [&](Value scalar, int position) {
      return node.takesVector("body", position) ? graph.reshape(scalar, {1}) : scalar;
    };
    Results arguments{declare(graph.dim(iteration), 0), declare(truth, 1)};
    for (const Value *next = before.begin();
         size_t index : llvm::seq<size_t>(2, node.getInputCount()))
      arguments.push_back(node.getItem(index).kind == Item::Sequence ? Item(Item::Appended)
                                                                     : Item(*next++));
    Results items = bodies.buildItems("body", arguments, arguments.size() - 1 + scanCount);

    SmallVector<Value> given, appended;
    for (auto [position, item] : llvm::enumerate(items))
      if (position > 0 && position + 1 < arguments.size() &&
          arguments[position + 1].kind == Item::Appended) {
        if (item.kind != Item::Appended || item.elements.size() != 1)
          graph.fail("each iteration must append one tensor to carried value {0}, unless M and "
                     "cond are constant",
                     position - 1);
        llvm::append_range(appended, item.elements);
      } else if (!given.emplace_back(item.tensor)) {
        graph.fail("output {0} of the body must be a tensor", position);
      }
    if (graph.hasFailed())
      return {};
    SmallVector<Value> after(ArrayRef(given).slice(1, tensors.size()));
    Sizes inner(graph.getOpBuilder().getBlock()->getParentOp());
    if (!isSearching) {
      findGrowths(before, after, inner);
      findRooms(extents, after, inner, node.hasInput(1) && !isKnownTrue(node, given[0]));
      findRaggedAxes(appended, inner);
      if (isRevised || graph.hasFailed())
        return {};
    }

    SmallVector<Value> values{getCondition(given[0], iteration + 1)};
    pack(values, after);
    for (size_t position : llvm::seq(tensors.size()))
      values[position + 1] = graph.conform(values[position + 1], typeOf(carried[position + 1]),
                                           "carried value " + Twine(position));
    if (isSearching)
      return values;
    for (auto [list, item] : llvm::zip(lists, appended))
      if (isUnmeasured(list))
        values.push_back(graph.map(
            Max, {carried[values.size()], graph.dim(graph.extent(item, *list.raggedAxis))}));
    if (values.size() > countCarried())
      return values;
    // What is stacked has one shape, so a window that it came through must be whole.
    for (Value item : ArrayRef(given).take_back(scanCount))
      values.push_back(graph.conform(
          item, typeOf(item).withShape(node.getDataExtents().withWholeWindows(shapeOf(item))),
          "a scan output"));
    for (auto [list, item] : llvm::zip(lists, appended)) {
      values.push_back(list.room ? padTo(item, *list.raggedAxis, *list.room) : item);
      if (list.room)
        values.push_back(graph.dim(graph.extent(item, *list.raggedAxis)));
    }
    return values;
  }

  /// An extent that may well stay the same, like that of another input, is required to.
  bool changes(const Expr &now, const Expr &next, const Sizes &inner) {
    if (inner.occurIn(next))
      return node.getDataExtents().withWholeWindows(next)[0] != now &&
             (provablyLessEqual(now, next) || provablyLessEqual(inner.getUpperBound(next), now) ||
              inner.findLastUnbounded(next));
    return now != next && (provablyLessEqual(now, next) || provablyLess(next, now) ||
                           (provablyLessEqual(next, now) &&
                            next.evaluateAt(genericExtent) < now.evaluateAt(genericExtent)));
  }

  void findGrowths(ArrayRef<Value> before, ArrayRef<Value> after, const Sizes &inner) {
    size_t known = growths.size();
    for (auto [position, from, to] : llvm::enumerate(before, after)) {
      if (rankOf(from) != rankOf(to) || elementTypeOf(from) != elementTypeOf(to))
        return void(graph.conform(to, typeOf(from), "carried value " + Twine(position)));
      for (auto [axis, now, next] : llvm::enumerate(shapeOf(from), shapeOf(to))) {
        if (now != shapeOf(tensors[position])[axis] || !changes(now, next, inner))
          continue;
        auto *same = llvm::find_if(llvm::drop_begin(growths, known), [&](const Growth &other) {
          return other.first == now && other.second == next;
        });
        (same != growths.end() ? *same : growths.emplace_back(Growth{{}, now, next}))
            .places.emplace_back(position, axis);
        isRevised = true;
      }
    }
  }

  void findRooms(ShapeRef extents, ArrayRef<Value> after, const Sizes &inner, bool mayEndEarly) {
    if (isRevised)
      return;
    for (auto [growth, now] : llvm::zip(growths, extents)) {
      if (growth.room)
        continue;
      auto [position, axis] = growth.places[0];
      Expr next = shapeOf(after[position])[axis], most = inner.getUpperBound(next);
      Expr step = graph.shorten(max(most - now, 0));
      if (!inner.occurIn(most))
        growth.room = max(growth.first, most);
      else if (!inner.occurIn(step) && (count || step == 0))
        growth.room = growth.first + count.value_or(0) * step;
      else if (!inner.occurIn(step) && node.hasInput(0) && !hasReadCount &&
               (!mayEndEarly || node.getDataExtents().getExprs(node.input(0))))
        needsCount = true;
      else
        growth.isOpen = true;
      growth.isExact = !growth.isOpen && inner.occurIn(most) && next == now + step;
      isRevised = true;
    }
  }

  void findRaggedAxes(ArrayRef<Value> appended, const Sizes &inner) {
    if (isRevised)
      return;
    for (auto [list, item] : llvm::zip(lists, appended))
      for (auto [axis, extent] : llvm::enumerate(shapeOf(item))) {
        if (!inner.occurIn(extent) || list.raggedAxis == int64_t(axis))
          continue;
        Expr most = inner.getUpperBound(extent);
        if (list.raggedAxis)
          graph.fail("it appends {0} to a sequence, but those may differ only on one axis",
                     typeOf(item).str());
        list.raggedAxis = axis;
        list.room = inner.occurIn(most) ? std::nullopt : std::optional(most);
        isRevised = true;
      }
  }

  Results collect(ArrayRef<Value> results) {
    bool mayEndEarly = !count || results[0].getDefiningOp<LoopOp>().getConditional();
    Shape extents;
    for (auto [growth, extent] : llvm::zip(growths, results.drop_front(1 + tensors.size())))
      extents.push_back(growth.isExact && !mayEndEarly
                            ? *growth.room
                            : graph.size(extent, growth.room, "carried"));
    SmallVector<Value> last = unpack(results, extents);
    const Value *tensor = last.begin(), *stacked = results.begin() + countCarried() + scanCount;
    Results items;
    for (const List *list = lists.begin();
         size_t index : llvm::seq<size_t>(2, node.getInputCount())) {
      if (list == lists.end() || list->input != index) {
        items.push_back(*tensor++);
        continue;
      }
      Item &item = items.emplace_back(Item::stacked(*stacked++));
      if (list->room)
        std::tie(item.lengths, item.raggedAxis) = std::pair(*stacked++, *list->raggedAxis);
      if (std::vector<Value> earlier = node.sequenceInput(index); !earlier.empty())
        item.stack = item.lengths
                         ? graph.fail("a sequence of tensors that differ in shape must start empty")
                         : graph.concat({stack(graph, earlier, 0), item.stack}, 0);
      ++list;
    }
    llvm::append_range(items, results.slice(countCarried(), scanCount));
    return items;
  }

  GraphBuilder &graph;
  Node &node;
  Bodies bodies;
  size_t scanCount;
  Value truth;
  std::optional<Expr> count;
  /// A trip count that is data becomes a size only if the room of a growing tensor rests on it.
  /// In a loop that may end early, one without a bound could be far more than is ever needed.
  bool needsCount = false, hasReadCount = false;
  /// What the loop starts with.
  SmallVector<Value> tensors;
  SmallVector<List> lists;
  SmallVector<Growth, 1> growths;
  /// Whether the body that was last built has shown that it must be built another way.
  bool isRevised = false;
  /// Whether the body is being built for `searchRoom`, which needs only what it carries.
  bool isSearching = false;
};

} // namespace

Results importLoop(GraphBuilder &graph, Node &node) {
  node.ignore({"body"}); // if it never runs
  size_t carriedCount = node.getInputCount() - 2;
  size_t scanCount = std::max(node.getOutputCount(), carriedCount) - carriedCount;
  auto carries = [&](auto isOfKind) {
    return llvm::any_of(llvm::seq<size_t>(2, node.getInputCount()),
                        [&](size_t index) { return isOfKind(node.getItem(index).kind); });
  };
  auto isConstant = [&](size_t index) {
    return !node.hasInput(index) || node.isConstant(node.input(index));
  };
  // A sequence that leaves the model needs a fixed length.
  bool givesSequence = llvm::any_of(llvm::seq(carriedCount), [&](size_t index) {
    return node.getItem(index + 2).kind == Item::Sequence && node.isModelOutput(index);
  });
  if (carries([](Item::Kind kind) { return kind != Item::Tensor; }) &&
      ((isConstant(0) && isConstant(1)) || givesSequence ||
       carries([](Item::Kind kind) { return kind == Item::Absent; })))
    return unrollLoop(graph, node, scanCount);
  return LoopImporter(graph, node, scanCount).run();
}

} // namespace tenon::onnx
