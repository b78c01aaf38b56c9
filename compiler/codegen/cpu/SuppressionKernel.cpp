// Emits non-maximum suppression. Only as many boxes are ranked as are likely to be needed, and each
// is tried against a vector of kept ones at a time. Where so many are kept that this would take
// quadratic time, the rest go into a tree of bounding boxes, in which a kept box finds its rivals.
#include "compiler/codegen/cpu/AlgorithmKernels.h"
#include "compiler/codegen/cpu/Ranking.h"

#include <cfloat>

namespace tenon {
namespace {

using enum ElementType;
using scalar::infinity;

enum Plane : uint8_t { Top, Left, Bottom, Right, Area };
using Box = std::array<Lanes, 5>;

Lanes lesser(Lanes a, Lanes b) { return select(a < b, a, b); }
Lanes greater(Lanes a, Lanes b) { return select(a > b, a, b); }

Box repeatBox(Box box, unsigned lanes) {
  for (Lanes &plane : box)
    plane = repeat(plane, lanes);
  return box;
}

Lanes intersect(const Box &a, const Box &b) {
  auto share = [&](Plane low, Plane high) {
    Lanes end = lesser(a[high], b[high]), length = end - greater(a[low], b[low]);
    return greater(length, length.splat(0));
  };
  Lanes height = share(Top, Bottom);
  return height * share(Left, Right);
}

/// Boxes as five arrays.
struct Planes {
  Array first;
  Lanes length;

  Array operator[](int64_t plane) const { return first.from(length * plane); }
  Box load(Lanes position, unsigned lanes) const {
    Box box;
    for (auto [plane, value] : llvm::enumerate(box))
      value = (*this)[int64_t(plane)].load(position, lanes);
    return box;
  }
  void store(Lanes position, const Box &box) const {
    for (auto [plane, value] : llvm::enumerate(box))
      (*this)[int64_t(plane)].store(position, value);
  }
};

/// Bit i of the low 15 goes to bit 2i.
Lanes spreadBits(Lanes x) {
  for (auto [shift, mask] :
       {std::pair(8, 0x00ff00ff), {4, 0x0f0f0f0f}, {2, 0x33333333}, {1, 0x55555555}})
    x = (x | x << shift) & mask;
  return x;
}

/// Emits the work on one class of one batch entry.
class ClassEmitter {
public:
  ClassEmitter(Procedure &code, SuppressOp op, const ScratchLayout &layout, const Array &scratch,
               Lanes row)
      : code(code), op(op), layout(layout), scratch(scratch), zero(code.number(0)),
        count(code.number(shapeOf(op.getScores())[2])), most(code.number(shapeOf(op)[2])),
        lanes(code.chooseLanes(4, shapeOf(op.getScores())[2])),
        boxes(code.getSlot(0).from(row / code.number(max(shapeOf(op)[1], 1)) * count * 4)),
        scores(code.getSlot(1).from(row * count)),
        results(code.getSlot(op->getNumOperands()).from(row * most)),
        overlap(code.getSlot(2)[zero]), limit(min(code.getSlot(3)[zero], most)),
        floor(op.getThreshold() ? code.getSlot(4)[zero] : overlap.splat(-FLT_MAX)),
        kept{code.view(scratch, layout.kept, F32), code.number(layout.keptLength)},
        ranking(code, layout, scratch, I32, lanes), keptCount(zero), tried(zero) {}

  void run() {
    Lanes candidates = op.getThreshold() ? countCandidates() : count;
    // A tree costs each box about as much as so many vectors of kept ones do.
    constexpr int64_t treeCost = 16;
    Variable wanted = min(limit, candidates) * 2 + 32;
    Variable budget = code.number(INT64_MAX);
    // Below a threshold of 0, even boxes that are far apart are rivals.
    if (hasTree())
      budget = select(overlap >= 0, candidates * treeCost, *budget);
    auto isOpen = [&](Lanes end) { return (*keptCount < limit) & (*tried < end); };
    auto getKey = [&](Lanes position, unsigned taken) {
      Lanes score = scores.load(position, taken);
      return ~toOrderedKeys(greater(score, repeat(floor, taken)), F32);
    };
    auto tryRanked = [&] {
      Lanes ranked = min(*wanted, candidates);
      ranking.selectBest(getKey, count, ranked);
      code.repeatWhile([&] { return isOpen(ranked) & (*budget >= 0); },
                       [&] { budget = *budget - tryAgainstKept(); });
      wanted = select(*budget >= 0, ranked * 4, candidates);
      if (hasTree())
        code.when(isOpen(ranked) & (ranked == candidates),
                  [&] { finishWithTree(candidates - *tried); });
    };
    code.repeatWhile([&] { return isOpen(candidates); }, tryRanked);

    Array rest = results.from(*keptCount);
    code.sweep(most - *keptCount, lanes, [&](Lanes position, unsigned taken) {
      rest.store(position, repeat(zero.toInteger(32) - 1, taken));
    });
  }

private:
  bool hasTree() const { return layout.treeLength != 0; }

  Lanes countCandidates() {
    Variable totals = repeat(zero.toInteger(32), lanes), total = zero.toInteger(32);
    code.sweep(count, lanes, [&](Lanes position, unsigned taken) {
      Lanes score = scores.load(position, taken);
      (taken == 1 ? total : totals) += (score > repeat(floor, taken)).toInteger(32);
    });
    Lanes sum = foldLanes(*totals, [](Lanes a, Lanes b) { return a + b; });
    return (sum + *total).toInteger(64);
  }

  /// `number` is an i32.
  Box getBox(Lanes number) {
    Array own = boxes.from(number.toInteger(64) * 4);
    SmallVector<Lanes> corners;
    for (int64_t column : llvm::seq(4))
      corners.push_back(own[code.number(column)]);
    Box box{lesser(corners[0], corners[2]), lesser(corners[1], corners[3]),
            greater(corners[0], corners[2]), greater(corners[1], corners[3])};
    Lanes height = box[Bottom] - box[Top];
    box[Area] = height * (box[Right] - box[Left]);
    return box;
  }

  Lanes isOverlapping(const Box &a, const Box &b) {
    Lanes common = intersect(a, b), share = common / (a[Area] + b[Area] - common);
    return share > repeat(overlap, lanes);
  }

  void keep(Lanes number) {
    results.store(*keptCount, number);
    keptCount += 1;
  }

  /// Decides on the next box, and gives the number of vectors that this took.
  Lanes tryAgainstKept() {
    Lanes number = ranking.getPositions()[*tried], end = *keptCount;
    Box box = getBox(number), repeated = repeatBox(box, lanes);
    Variable next = zero, rivals = zero.asUnsigned();
    code.repeatWhile([&] { return (*next < end) & (*rivals == 0); },
                     [&] {
                       rivals = toBits(isOverlapping(repeated, kept.load(*next, lanes)));
                       next += lanes;
                     });
    code.when(*rivals == 0, [&] {
      // The lanes that are not in use yet overlap nothing, whatever the threshold is.
      code.when((end & (lanes - 1)) == 0, [&] {
        Box unused;
        unused.fill(repeated[Area].splat(scalar::notANumber));
        kept.store(end, unused);
      });
      kept.store(end, box);
      keep(number);
    });
    tried += 1;
    return *next >> llvm::Log2_32(lanes);
  }

  //===--- The tree ---===//
  // Its entries are in blocks of one vector. The leaves come first, and entry `leafCount` + n
  // bounds block n, so the root is the last block. A leaf that is struck out has a negative area.

  struct Tree {
    Planes entries;
    Lanes leafCount, root;
  };

  Box getEmptyBox() const {
    return {overlap.splat(infinity), overlap.splat(infinity), overlap.splat(-infinity),
            overlap.splat(-infinity), overlap.splat(0)};
  }

  /// Ranks boxes along a Z curve through their centres, so that those of a block are close. The
  /// curve is over the ranks of the coordinates, which makes it fit any spread of them.
  void sortByPlace(const Array &numbers, const Array &codes, Lanes waiting) {
    Variable coarseness = zero;
    code.repeatWhile([&] { return (waiting >> *coarseness) >= 1 << 15; }, [&] { coarseness += 1; });
    code.forEach(code.number(3), [&](Lanes round) {
      Lanes axis = round & 1;
      code.forEach(waiting, [&](Lanes turn) {
        Array own = boxes.from(numbers[turn].toInteger(64) * 4 + axis);
        Lanes corner = own[zero], key = toOrderedKeys(corner + own[code.number(2)], F32);
        Lanes before = select(round == 0, 0, codes[turn]);
        codes.store(turn, before);
        ranking.getKeys().store(turn, select(round == 2, before, key));
        ranking.getPositions().store(turn, turn.toInteger(32));
      });
      ranking.sort(waiting);
      code.forEach(select(round == 2, 0, waiting), [&](Lanes rank) {
        Lanes turn = ranking.getPositions()[rank].toInteger(64);
        Lanes bits = (spreadBits(rank >> *coarseness) << axis).toInteger(32);
        codes.store(turn, codes[turn] | bits);
      });
    });
  }

  /// Sets each box's entry of `slots` to its leaf.
  Tree buildTree(const Array &numbers, const Array &slots, Lanes waiting) {
    sortByPlace(numbers, slots, waiting);
    Planes entries{code.view(scratch, layout.tree, F32), code.number(layout.treeLength)};
    Lanes leafCount = (waiting + (lanes - 1)) & -int64_t(lanes);
    Lanes root = (leafCount - 2) / (lanes - 1);
    code.forEach(leafCount - lanes, (root + 1) * lanes, lanes,
                 [&](Lanes first) { entries.store(first, repeatBox(getEmptyBox(), lanes)); });
    code.forEach(waiting, [&](Lanes slot) {
      Lanes turn = ranking.getPositions()[slot].toInteger(64);
      slots.store(turn, slot.toInteger(32));
      // One without an area has no rivals, and its corners may be NaN.
      Box box = getBox(numbers[turn]);
      Lanes hasArea = box[Area] > 0;
      for (auto [plane, empty] : llvm::zip(box, getEmptyBox()))
        plane = select(hasArea, plane, empty);
      entries.store(slot, box);
    });
    code.forEach(root, [&](Lanes block) {
      for (Plane plane : {Top, Left, Bottom, Right}) {
        Lanes edge =
            foldLanes(entries[plane].load(block * lanes, lanes), plane < Bottom ? lesser : greater);
        entries[plane].store(leafCount + block, edge);
      }
    });
    return {entries, leafCount, root};
  }

  void strikeRivals(const Tree &tree, Lanes number) {
    // Each level leaves all but one of a block's children waiting.
    Array pending = code.allocate(I32, int64_t(lanes) * (32 / llvm::Log2_32(lanes) + 1));
    Box box = repeatBox(getBox(number), lanes);
    // A union is no smaller than this box, so a rival covers the threshold's share of it.
    Lanes least = box[Area] * repeat(overlap * 0.99, lanes);
    Variable depth = code.number(1);
    pending.store(zero, tree.root.toInteger(32));
    auto visit = [&] {
      depth += -1;
      Lanes first = pending[*depth].toInteger(64) * lanes;
      Box block = tree.entries.load(first, lanes);
      auto strike = [&] {
        tree.entries[Area].store(first, select(isOverlapping(block, box), -1, block[Area]));
      };
      auto descend = [&] {
        Lanes common = intersect(block, box), isEnough = common >= least;
        code.forEachBit(toBits(isEnough & (common > 0)), [&](Lanes lane) {
          pending.store(*depth, (first + lane - tree.leafCount).toInteger(32));
          depth += 1;
        });
      };
      code.when(first < tree.leafCount, strike, descend);
    };
    code.repeatWhile([&] { return *depth > 0; }, visit);
  }

  /// The ranking has all the boxes that are still `waiting`.
  void finishWithTree(Lanes waiting) {
    Array numbers = code.view(scratch, layout.queue, I32), ranked = ranking.getPositions();
    Array slots = code.view(scratch, layout.slots, I32);
    code.forEach(waiting, [&](Lanes turn) { numbers.store(turn, ranked[*tried + turn]); });
    Tree tree = buildTree(numbers, slots, waiting);
    Variable turn = zero, applied = zero;
    auto decide = [&] {
      code.forEach(*applied, *keptCount, 1, [&](Lanes next) { strikeRivals(tree, results[next]); });
      applied = *keptCount;
      Lanes area = tree.entries[Area][slots[*turn].toInteger(64)];
      code.when(area >= 0, [&] { keep(numbers[*turn]); });
      turn += 1;
    };
    code.repeatWhile([&] { return (*turn < waiting) & (*keptCount < limit); }, decide);
    tried += waiting;
  }

  Procedure &code;
  SuppressOp op;
  const ScratchLayout &layout;
  Array scratch;
  Lanes zero, count, most;
  unsigned lanes;
  Array boxes, scores, results;
  /// Scores that are not above `floor` all rank last.
  Lanes overlap, limit, floor;
  Planes kept;
  Ranking ranking;
  /// How many of the ranked boxes are kept, and how many have been decided on.
  Variable keptCount, tried;
};

} // namespace

void emitSuppressionKernel(LoopBuilder &loops, SuppressOp op, const Target &target) {
  Procedure code(loops, target);
  ScratchLayout layout(op);
  forEachRow(code, layout, op->getNumOperands() + 1, [&](const Array &scratch, Lanes row) {
    ClassEmitter(code, op, layout, scratch, row).run();
  });
}

} // namespace tenon
