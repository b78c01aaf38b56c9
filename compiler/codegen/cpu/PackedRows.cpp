// The lanes are laid out as the result is: with rows of 3, lane 7 is column 1 of row 2. Each load
// takes the stretch of memory that those rows read, and permutes it by indices that are computed
// once from the strides. So one body serves every length, and every mix of lengths in a join.
#include "compiler/codegen/cpu/PackedRows.h"

#include "compiler/codegen/ScalarConstants.h"
#include "compiler/codegen/cpu/VectorMemory.h"
#include "compiler/codegen/math/Lanes.h"
#include "compiler/codegen/program/Lowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <set>

namespace tenon {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
using scalar::Lanes;
using Values = LoopBuilder::Values;

/// With fewer rows than this, working out the permutations takes longer than they save.
constexpr int64_t minRows = 8;
/// A reduction takes a load for each term, so a longer one is better off along the lanes.
constexpr int64_t maxTerms = 4;
constexpr size_t maxNodes = 256;
/// These kernels have no gathers, so their ids are free.
constexpr unsigned blockId = firstGatherId, phaseId = firstGatherId + 1, stepId = firstGatherId + 2;

/// The loop over rows, as the results whose rows are `pitch` elements apart have it in their lanes.
struct Row {
  unsigned id;
  Expr pitch;
};

/// The loop over the columns of a piece, which start at `offset` in such a row.
struct Column {
  unsigned id, rowId;
  Expr offset, extent;
};

/// How an address moves from lane to lane.
struct Walk {
  const Row *row = nullptr;
  const Column *column = nullptr;
  Expr rowStride, columnStride;

  /// The elements from the first that a row reads to the last.
  Expr getWidth() const { return column ? (column->extent - 1) * columnStride + 1 : 1; }
};

struct Plan {
  unsigned lanes = 0;
  /// The loops around that over the rows.
  SmallVector<Loop> outer;
  Expr rowCount;
  SmallVector<Row> rows;
  SmallVector<Column> columns;
  /// The pieces, by result and from left to right. Each address is that of its result's first.
  SmallVector<std::pair<Store, Column>> pieces;
  /// What a softmax would load from its result, and is computed again instead.
  llvm::SmallDenseMap<const ScalarOp *, const ScalarOp *> recomputed;
  /// The stride and width of each access that moves with the rows.
  SmallVector<std::pair<Expr, Expr>> footprints;
  /// The body can run if none of these is negative.
  std::set<Expr, ExprOrder> conditions;

  const Row &getRow(unsigned id) const {
    return *llvm::find_if(rows, [&](const Row &row) { return row.id == id; });
  }

  std::optional<Walk> getWalk(const Expr &address) const {
    Walk walk;
    for (const Row &row : rows)
      if (address.getIndexMask() & maskOf(row.id))
        walk.row = &row;
    for (const Column &column : columns)
      if (address.getIndexMask() & maskOf(column.id))
        std::tie(walk.column, walk.row) = std::pair(&column, &getRow(column.rowId));
    std::optional<Expr> down = walk.row ? address.getStride(walk.row->id) : 0;
    std::optional<Expr> across = walk.column ? address.getStride(walk.column->id) : 0;
    if (!down || !across || down->getIndexMask() || across->getIndexMask())
      return std::nullopt;
    std::tie(walk.rowStride, walk.columnStride) = std::pair(*down, *across);
    return walk;
  }
};

bool hasLoops(const ScalarOp *node) {
  return node->kind == ScalarOp::Reduce && !node->loops.empty();
}

class Planner {
public:
  Planner(Program &program, const Target &target) : program(program), target(target) {}

  std::optional<Plan> run(FuncOp kernel) {
    // A scatter has no pieces, and the others would only be turned down later.
    if (!kernel.getOps<ScatterOp>().empty() || !kernel.getOps<GatherOp>().empty() ||
        llvm::all_of(kernel.getArguments(),
                     [](Value operand) { return elementCountOf(operand).isConstant(); }))
      return std::nullopt;
    std::vector<Piece> pieces;
    for (unsigned result : llvm::seq(kernel.getNumResults()))
      llvm::append_range(pieces, lowerPieces(program, kernel, result));
    if (pieces.empty() || !arrange(pieces) || !addNodes() || !canHappen())
      return std::nullopt;
    return std::move(plan);
  }

private:
  /// The last axis that is longer than 1, unless each step along it has a reduction of its own.
  static std::optional<unsigned> findColumnAxis(ArrayRef<Piece> pieces) {
    for (unsigned axis : llvm::reverse(llvm::seq<unsigned>(pieces[0].end.size()))) {
      if (llvm::all_of(pieces, [&](const Piece &piece) { return piece.end[axis] == 1; }))
        continue;
      bool isReduced = llvm::any_of(collectNodes(pieces[0].store), [&](const ScalarOp *node) {
        return hasLoops(node) && node->mask & maskOf(axis);
      });
      return isReduced ? std::nullopt : std::optional(axis);
    }
    return std::nullopt;
  }

  /// Finds the loop over rows, and gives each piece its place in the lanes.
  bool arrange(ArrayRef<Piece> pieces) {
    std::optional<unsigned> columnAxis = findColumnAxis(pieces);
    SmallVector<Store> stores;
    Shape extents;
    for (const Piece &piece : pieces) {
      Substitution shift;
      for (auto [axis, begin, end] : llvm::enumerate(piece.begin, piece.end)) {
        if (axis != columnAxis && (begin != pieces[0].begin[axis] || end != pieces[0].end[axis]))
          return false;
        shift[axis] = begin + Expr::index(axis, end - begin);
      }
      llvm::append_range(stores, program.substitute(piece.store, shift));
      extents.push_back(columnAxis ? piece.end[*columnAxis] - piece.begin[*columnAxis] : 1);
    }
    for (auto [axis, begin, end] : llvm::enumerate(pieces[0].begin, pieces[0].end))
      if (axis != columnAxis && end - begin != 1)
        plan.outer.push_back({unsigned(axis), end - begin});
    if (plan.outer.empty())
      return false;
    stores = program.substitute(stores, collapseLoops(plan.outer, collectExprs(stores)));
    Loop rows = plan.outer.pop_back_val();
    plan.rowCount = rows.extent;
    plan.conditions.insert(rows.extent - minRows);
    for (const Loop &loop : plan.outer)
      plan.conditions.insert(loop.extent - 1);

    // Rows that merge into one long loop fill their vectors already.
    if (columnAxis) {
      SmallVector<Loop> merged{rows, {*columnAxis, extents[0]}};
      collapseLoops(merged, collectExprs(stores));
      if (merged.size() == 1)
        return false;
    }
    return llvm::all_of(llvm::zip(stores, extents), [&](auto piece) {
      return addPiece(std::get<0>(piece), rows, columnAxis, std::get<1>(piece));
    });
  }

  bool addPiece(const Store &store, const Loop &rows, std::optional<unsigned> columnAxis,
                const Expr &extent) {
    std::optional<Expr> pitch = store.address.getStride(rows.id);
    if (!pitch || pitch->getIndexMask() || nextId + 2 > firstReductionId ||
        (columnAxis && extent != 1 && store.address.getStride(*columnAxis) != Expr(1)))
      return false;
    // Results that are laid out alike get the same indices, and so share their work.
    const Row *row = llvm::find_if(plan.rows, [&](const Row &row) { return row.pitch == *pitch; });
    if (row == plan.rows.end())
      row = &plan.rows.emplace_back(Row{nextId++, *pitch});
    Substitution renaming{{rows.id, Expr::keptIndex(row->id, rows.extent)}};
    if (columnAxis)
      renaming[*columnAxis] = 0;
    Expr start = substitute(store.address, renaming), origin = start;
    if (!plan.pieces.empty() && plan.pieces.back().first.slot == store.slot)
      origin = plan.pieces.back().first.address;
    Expr offset = start - origin;
    if (offset.getIndexMask())
      return false;
    const Column *column = llvm::find_if(plan.columns, [&](const Column &column) {
      return column.rowId == row->id && column.offset == offset && column.extent == extent;
    });
    if (column == plan.columns.end())
      column = &plan.columns.emplace_back(Column{nextId++, row->id, offset, extent});
    if (columnAxis)
      renaming[*columnAxis] = Expr::index(column->id, extent);
    const ScalarOp *value = program.substitute(store.value, renaming)[0];
    plan.pieces.push_back({{store.slot, origin, value}, *column});
    plan.conditions.insert({extent - 1, offset, *pitch - offset - extent});
    plan.footprints.emplace_back(*pitch, offset + extent);
    sizes.insert(getByteSize(value->type));
    lengths.push_back(extent);
    return true;
  }

  /// Finds the value that a softmax has kept where `load` reads.
  const ScalarOp *recompute(const ScalarOp *load) {
    std::optional<Walk> walk = plan.getWalk(load->expr);
    const ScalarOp *sum = load->operands[0], *keep = sum->operands.back();
    if (!walk || !walk->column || sum->loops.size() != 1 || keep->kind != ScalarOp::Keep)
      return nullptr;
    Substitution own{{sum->loops[0].id, Expr::index(walk->column->id, walk->column->extent)}};
    return substitute(keep->expr, own) == load->expr ? program.substitute(keep->operands[0], own)[0]
                                                     : nullptr;
  }

  bool addNode(const ScalarOp *node) {
    if (node->kind == ScalarOp::Load && !node->operands.empty()) {
      const ScalarOp *value = plan.recomputed[node] = recompute(node);
      return value &&
             llvm::all_of(collectNodes(value), [&](const ScalarOp *part) { return addNode(part); });
    }
    if (hasLoops(node)) {
      const Loop &terms = node->loops[0];
      plan.conditions.insert({terms.extent - 1, maxTerms - terms.extent});
      // A sum down columns has its vectors along the rows of its operand, which are long.
      if (llvm::any_of(collectExprs(node),
                       [&](const Expr &expr) { return expr.getStride(terms.id) == Expr(1); }))
        lengths.push_back(terms.extent);
      return node->loops.size() == 1;
    }
    if (node->kind != ScalarOp::Load && node->kind != ScalarOp::Index)
      return true;
    std::optional<Walk> walk = plan.getWalk(node->expr);
    if (!walk || !walk->row)
      return walk.has_value();
    plan.conditions.insert({walk->rowStride, walk->columnStride});
    plan.footprints.emplace_back(walk->rowStride, walk->getWidth());
    sizes.insert(getByteSize(node->type));
    return node->kind == ScalarOp::Load;
  }

  bool addNodes() {
    SmallVector<const ScalarOp *> nodes =
        collectNodes(llvm::to_vector(llvm::make_first_range(plan.pieces)));
    if (nodes.size() > maxNodes ||
        !llvm::all_of(nodes, [&](const ScalarOp *node) { return addNode(node); }))
      return false;
    // AVX2 permutes, and masks, only elements of four bytes.
    if (target.integerVectorBytes == 32 && sizes != std::set<unsigned>{4})
      return false;
    plan.lanes = target.integerVectorBytes / std::max(*sizes.rbegin(), 4U);
    // A step must do the work of at least two vectors of the general body.
    bool isJoin =
        plan.pieces[0].first.slot == plan.pieces.back().first.slot && plan.columns.size() > 1;
    for (const auto &[stride, width] : plan.footprints)
      plan.conditions.insert(int64_t(plan.lanes) - width - (isJoin ? 0 : stride));
    return true;
  }

  /// Whether the conditions can hold while all that is not the length of a row is large. An area,
  /// such as height times width, is not expected to be tiny.
  bool canHappen() const {
    if (llvm::all_of(lengths, [](const Expr &length) { return length.isConstant(); }))
      return false;
    for (const Expr &length : lengths)
      if (llvm::any_of(length.getTerms(), [](const Term &term) { return term.atoms.size() > 1; }))
        return false;
    return llvm::any_of(llvm::seq_inclusive<int64_t>(1, maxTerms), [&](int64_t small) {
      auto lookUp = [&](const Atom &atom) {
        bool isLength =
            llvm::any_of(lengths, [&](const Expr &length) { return length.mentions(atom.name); });
        return Expr(isLength ? small : genericExtent);
      };
      return llvm::all_of(plan.conditions, [&](const Expr &condition) {
        return condition.substitute(lookUp).getConstantTerm() >= 0;
      });
    });
  }

  Program &program;
  const Target &target;
  Plan plan;
  unsigned nextId = firstSplitId;
  /// The extents that would have to be short, and the bytes of the elements that vectors move.
  Shape lengths;
  std::set<unsigned> sizes;
};

class PackedEmitter {
public:
  PackedEmitter(LoopBuilder &loops, const Target &target, const Plan &plan)
      : loops(loops), builder(loops.builder), target(target), plan(plan), memory(loops, target) {}

  void emitShare() {
    auto numbers = llvm::to_vector(llvm::seq(int32_t(plan.lanes)));
    lane = wrap(arith::ConstantOp::create(builder, builder.getI32VectorAttr(numbers)));
    // This reciprocal divides such small numbers exactly.
    for (const Row &row : plan.rows)
      rowOfLane[row.id] = (lane * spread(floorDiv(1 << 16, row.pitch) + 1)) >> 16;
    Value most = loops.constant(plan.lanes);
    for (const auto &[stride, width] : plan.footprints)
      if (stride != 0)
        most = arith::MinSIOp::create(
            builder, most, loops.emit(floorDiv(int64_t(plan.lanes) - width, stride) + 1));
    Expr step = loops.capture(most);

    // The rows of all the outer loops are numbered through, and a share is a run of them.
    Shape extents =
        llvm::map_to_vector<4>(plan.outer, [](const Loop &loop) { return loop.extent; });
    Expr blocks = product(extents), block = Expr::index(blockId, blocks);
    auto [begin, end] = loops.getShare(blocks * plan.rowCount);
    SmallVector<std::pair<unsigned, Expr>> columns, coordinates;
    for (const Column &column : plan.columns)
      columns.emplace_back(column.id, 0);
    if (!extents.empty())
      for (auto [loop, coordinate] : llvm::zip(plan.outer, reshapeIndex(block, blocks, extents)))
        coordinates.emplace_back(loop.id, coordinate);
    Expr first = block * plan.rowCount;
    bind(columns, [&] {
      loops.loop(blockId, floorDiv(begin, plan.rowCount), ceilDiv(end, plan.rowCount), [&] {
        bind(coordinates, [&] {
          Expr from = fix(max(begin - first, 0));
          emitRows(from, fix(min(end - first, plan.rowCount) - from), step);
        });
      });
    });
  }

private:
  Lanes wrap(Value value) { return {&builder, &target, value}; }
  /// A small number in every lane.
  Lanes spread(const Expr &number) {
    return wrap(memory.splat(wrap(loops.emit(number)).toInteger(32).value, plan.lanes));
  }
  /// A symbol for a value that is not negative, which keeps further expressions small.
  Expr fix(const Expr &expr) { return loops.capture(loops.emit(expr)); }

  void bind(ArrayRef<std::pair<unsigned, Expr>> indices, LoopBuilder::Body body) {
    if (indices.empty())
      return body();
    loops.bind(indices[0].first, loops.emit(indices[0].second),
               [&] { bind(indices.drop_front(), body); });
  }

  /// The same loop runs twice, for the whole steps and then for the rest, so that its masks need
  /// not change from step to step.
  void emitRows(const Expr &from, const Expr &count, const Expr &step) {
    Expr whole = fix(floorDiv(count, step)), rest = fix(count - whole * step);
    Expr phase = Expr::index(phaseId, 2);
    loops.loop(phaseId, 0, 2, [&] {
      rowsInStep = fix(step + phase * (rest - step));
      Expr steps = fix(whole + phase * (min(rest, 1) - whole));
      Expr start = fix(from + phase * whole * step);
      SmallVector<std::pair<unsigned, Expr>> rows;
      for (const Row &row : plan.rows)
        rows.emplace_back(row.id, start + Expr::keptIndex(stepId, steps) * step);
      loops.loop(stepId, 0, steps, [&] { bind(rows, [&] { emitStores(); }); });
    });
  }

  /// Each lane's column, counted from the start of a piece.
  Lanes getColumnOfLane(const Column &column) {
    return lane - rowOfLane.at(column.rowId) * spread(plan.getRow(column.rowId).pitch) -
           spread(column.offset);
  }

  /// Computes all the values before it stores any, as a result may lie over an operand.
  void emitStores() {
    SmallVector<std::tuple<const Store *, Lanes, Lanes>> results;
    for (const auto &[store, column] : plan.pieces) {
      Lanes value = wrap(emit(store.value));
      Lanes isOwn = getColumnOfLane(column).asUnsigned() < spread(column.extent);
      Lanes mask = isOwn & (rowOfLane.at(column.rowId) < spread(rowsInStep));
      if (results.empty() || std::get<0>(results.back())->slot != store.slot) {
        results.emplace_back(&store, value, mask);
        continue;
      }
      auto &[first, joined, written] = results.back();
      joined = select(isOwn, value, joined);
      written = written | mask;
    }
    for (auto [store, value, mask] : results) {
      ElementType type = loops.getElementType(store->slot);
      Value stored = emitToMemory(builder, target, value.value, type);
      LLVM::MaskedStoreOp::create(builder, stored, loops.getPointer(store->slot, store->address),
                                  mask.value, getByteSize(type));
    }
  }

  Value emit(const ScalarOp *node) {
    if (const ScalarOp *same = plan.recomputed.lookup(node))
      return emit(same);
    return loops.getOrEmit(node, [&]() -> Value {
      switch (node->kind) {
      case ScalarOp::Constant:
        return emitConstant(node->type, node->bits);
      case ScalarOp::Index:
        return memory.splat(loops.emit(node->expr), plan.lanes);
      case ScalarOp::Load:
        return memory.decode(node->slot, emitLoad(*node));
      case ScalarOp::Reduce:
        return emitReduce(*node);
      case ScalarOp::Keep:
        return emit(node->operands[0]);
      case ScalarOp::Map: {
        Values operands = llvm::map_to_vector(
            node->operands, [&](const ScalarOp *operand) { return emit(operand); });
        return emitFunction(builder, target, node->function, operands, node->operands.back()->type,
                            node->type);
      }
      default:
        llvm_unreachable("kernels with other nodes get no plan");
      }
    });
  }

  Value emitConstant(ElementType type, uint64_t bits) {
    mlir::TypedAttr value = getRegisterConstant(builder.getContext(), type, bits);
    return arith::ConstantOp::create(
        builder,
        mlir::DenseElementsAttr::get(mlir::VectorType::get(plan.lanes, value.getType()), value));
  }

  /// Every lane of a row computes the row's result.
  Value emitReduce(const ScalarOp &node) {
    Value identity = emitConstant(node.type, getIdentityBits(node.function, node.type));
    return loops.nest(node.loops, 1, identity, [&](ValueRange carried) {
      Value total = node.loops.empty() ? Value() : carried[0];
      for (const ScalarOp *operand : node.operands) {
        Value term = emit(operand);
        total = total ? emitFunction(builder, target, node.function, {total, term}, node.type,
                                     node.type)
                      : term;
      }
      return Values{total ? total : identity};
    })[0];
  }

  Value emitLoad(const ScalarOp &node) {
    Walk walk = plan.getWalk(node.expr).value_or(Walk());
    if (!walk.row)
      return memory.splat(memory.loadScalar(node.slot, node.expr), plan.lanes);
    Lanes picks = rowOfLane.at(walk.row->id) * spread(walk.rowStride);
    if (walk.column)
      picks = picks + getColumnOfLane(*walk.column) * spread(walk.columnStride);
    Lanes mask = lane < spread((rowsInStep - 1) * walk.rowStride + walk.getWidth());
    auto type = mlir::VectorType::get(plan.lanes, getMemoryType(builder.getContext(), node.type));
    Value zeros = arith::ConstantOp::create(builder, builder.getZeroAttr(type));
    Lanes stretch =
        wrap(LLVM::MaskedLoadOp::create(builder, type, loops.getPointer(node.slot, node.expr),
                                        mask.value, zeros, getByteSize(node.type)));
    // What is laid out as the result is needs no permutation.
    if (walk.column && walk.column->offset == 0 && walk.columnStride == 1 &&
        walk.rowStride == walk.row->pitch)
      return stretch.value;
    return permute(stretch, picks).value;
  }

  /// Only the low bits of a pick count.
  Lanes permute(Lanes vector, Lanes picks) {
    unsigned width = 8 * target.integerVectorBytes / plan.lanes;
    StringRef name = target.integerVectorBytes == 32 ? "llvm.x86.avx2.permd"
                     : width == 32                   ? "llvm.x86.avx512.permvar.si.512"
                                                     : "llvm.x86.avx512.permvar.di.512";
    Value cells = (vector.isFloat() ? vector.bits() : vector).asUnsigned().toInteger(width).value;
    auto call = LLVM::CallIntrinsicOp::create(builder, cells.getType(), builder.getStringAttr(name),
                                              ValueRange{cells, picks.toInteger(width).value});
    Lanes moved = wrap(call.getResult(0)).toInteger(vector.getWidth());
    return vector.isFloat() ? moved.asFloat() : moved;
  }

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  const Target &target;
  const Plan &plan;
  VectorMemory memory;
  /// The number of each lane, and by the id of a Row, which row of a step it is in.
  Lanes lane{};
  std::map<unsigned, Lanes> rowOfLane;
  Expr rowsInStep;
};

} // namespace

void emitPackedRowsOr(LoopBuilder &loops, FuncOp kernel, const Target &target,
                      LoopBuilder::Body emitGeneral) {
  Program program;
  std::optional<Plan> plan;
  if (target.triple.isX86() && target.integerVectorBytes >= 32)
    plan = Planner(program, target).run(kernel);
  if (!plan)
    return emitGeneral();
  Value isShort = arith::ConstantIntOp::create(loops.builder, 1, 1);
  for (const Expr &condition : plan->conditions)
    if (!provablyNonNegative(condition))
      isShort = arith::AndIOp::create(loops.builder, isShort, loops.emitNonNegative(condition));
  auto emitApart = [&](LoopBuilder::Body body) {
    loops.when({}, body, /*isBarrier=*/true);
    return Values();
  };
  loops.branch(
      isShort, [&] { return emitApart([&] { PackedEmitter(loops, target, *plan).emitShare(); }); },
      [&] { return emitApart(emitGeneral); });
}

} // namespace tenon
