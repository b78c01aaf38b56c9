// Numbers the nodes of a program, and prints each after its operands.
#include "compiler/codegen/program/Printing.h"

#include "compiler/codegen/program/Lowering.h"

namespace tenon {
namespace {

void printLoop(llvm::raw_ostream &stream, unsigned id, const Expr &begin, const Expr &end) {
  stream << ' ' << Expr::keptIndex(id, end) << " in [" << begin << ", " << end << ')';
}

/// The last node is `root`; gives its number.
size_t printNodes(const ScalarOp *root, llvm::raw_ostream &stream) {
  // In the order of ScalarOp::Kind.
  constexpr StringRef kinds[] = {"constant", "index",  "load", "gather",     "scatter",
                                 "",         "reduce", "keep", "accumulator"};
  llvm::DenseMap<const ScalarOp *, size_t> numbers;
  for (const ScalarOp *node : collectNodes(root)) {
    stream << "    %" << numbers.size() << " = " << getName(node->type) << ' ' << kinds[node->kind];
    if (node->kind == ScalarOp::Map || node->function != Function::Cast)
      stream << (node->kind == ScalarOp::Map ? "" : " ") << getInfo(node->function).name;
    if (node->kind == ScalarOp::Constant)
      stream << ' '
             << (isFloat(node->type)
                     ? llvm::formatv("{0:e}", llvm::bit_cast<double>(node->bits)).str()
                     : std::to_string(int64_t(node->bits)));
    if (node->kind == ScalarOp::Index)
      stream << ' ' << node->expr;
    if (node->accessesMemory())
      stream << " slot" << node->slot << '[' << node->expr << ']';
    for (const ScalarOp *operand : node->operands)
      stream << " %" << numbers.at(operand);
    stream << (node->loops.empty() ? "" : " for");
    for (const Loop &loop : node->loops)
      printLoop(stream, loop.id, 0, loop.extent);
    stream << '\n';
    numbers.insert({node, numbers.size()});
  }
  return numbers.size() - 1;
}

void printPiece(const Piece &piece, bool hasStore, llvm::raw_ostream &stream) {
  stream << "  for";
  for (auto [axis, begin, end] : llvm::enumerate(piece.begin, piece.end))
    printLoop(stream, axis, begin, end);
  stream << ":\n";
  size_t value = printNodes(piece.store.value, stream);
  if (hasStore)
    stream << "    slot" << piece.store.slot << '[' << piece.store.address << "] = %" << value
           << '\n';
}

} // namespace

void printProgram(FuncOp kernel, llvm::raw_ostream &stream) {
  stream << kernel.getName() << ":\n";
  if (auto call = dyn_cast<ExternOp>(kernel.front().front())) {
    stream << "  calls " << call.getFunction() << '\n';
    return;
  }
  if (Operation &first = kernel.front().front(); isa<Algorithm>(first)) {
    stream << "  is a " << first.getName().stripDialect() << '\n';
    return;
  }
  Program program;
  Lowering lowering(program, kernel);
  Value root = getResults(kernel)[0];
  auto scatter = root.getDefiningOp<ScatterOp>();
  Operation *tiled = findTiled(kernel);
  if (!scatter && !tiled) {
    for (unsigned result : llvm::seq(kernel.getNumResults()))
      for (const Piece &piece : lowerPieces(program, kernel, result))
        printPiece(piece, /*hasStore=*/true, stream);
    return;
  }
  ShapeRef shape = shapeOf(scatter ? scatter.getUpdates() : root);
  Shape index = makeIndices(shape);
  Piece whole{Shape(shape.size(), 0), Shape(shape)};
  if (scatter) {
    whole.store.value = lowering.lowerUpdate(scatter, index);
  } else {
    Value sums = tiled->getResult(0);
    lowering.define({sums, index},
                    program.get({.kind = ScalarOp::Accumulator, .type = elementTypeOf(sums)}));
    whole.store = lowering.lowerResult(index);
  }
  printPiece(whole, !scatter, stream);
}

} // namespace tenon
