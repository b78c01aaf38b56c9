// Stores the dimensions of runs in a module, and makes up tensors.
#include "test/fuzz/graphs/Runs.h"

#include "llvm/Support/xxhash.h"

namespace tenon::fuzz {

static constexpr llvm::StringLiteral runsAttribute = "fuzz.runs";

void setRuns(ModuleOp module, ArrayRef<DimValues> runs) {
  mlir::Builder builder(module.getContext());
  SmallVector<mlir::Attribute> list;
  for (const DimValues &dims : runs) {
    mlir::NamedAttrList values;
    for (const auto &[name, value] : dims)
      values.append(name, builder.getI64IntegerAttr(value));
    list.push_back(values.getDictionary(module.getContext()));
  }
  module->setAttr(runsAttribute, builder.getArrayAttr(list));
}

SmallVector<DimValues> getRuns(ModuleOp module) {
  auto list = module->getAttrOfType<mlir::ArrayAttr>(runsAttribute);
  if (!list)
    return {DimValues()};
  SmallVector<DimValues> runs;
  for (auto values : list.getAsRange<mlir::DictionaryAttr>()) {
    DimValues &dims = runs.emplace_back();
    for (mlir::NamedAttribute value : values)
      dims[value.getName()] = cast<mlir::IntegerAttr>(value.getValue()).getInt();
  }
  return runs;
}

int64_t valueOf(const Expr &expr, const DimValues &dims) {
  return expr
      .substitute([&](const Atom &atom) -> std::optional<Expr> { return dims.lookup(atom.name); })
      .getConstantTerm();
}

SmallVector<int64_t> valuesOf(ShapeRef exprs, const DimValues &dims) {
  return llvm::map_to_vector(exprs, [&](const Expr &expr) { return valueOf(expr, dims); });
}

HostTensor makeRandomTensor(ElementType type, ArrayRef<int64_t> shape, Random &random) {
  HostTensor tensor(type, shape);
  int64_t count = tensor.getElementCount() * (isComplex(type) ? 2 : 1);
  HostTensor scalars(getRealType(type), count, tensor.getData(), nullptr);
  if (isInteger(type) && random.percent(25)) {
    std::generate_n(tensor.getMutableData(), tensor.getBytes().size(),
                    [&] { return char(random.pick<uint64_t>({random.bits(), 0, 0x80, 0xff})); });
    return tensor;
  }
  bool isDyadic = random.percent(40), hasSpecials = isFloat(type) && random.percent(8);
  for (int64_t position : llvm::seq(count)) {
    double value = 4 * random.fraction() - 2;
    if (type == ElementType::Bool)
      value = value > 0;
    else if (isInteger(type))
      value = double(random.between(isSigned(type) ? -9 : 0, 9));
    else if (hasSpecials && random.percent(3))
      value = random.pick<double>({NAN, INFINITY, -INFINITY, -0.0});
    else if (isDyadic)
      value = std::round(value * 8) / 8;
    scalars.set(position, value);
  }
  return tensor;
}

Tensors makeInputs(FuncOp function, const DimValues &dims, uint64_t run) {
  Tensors inputs;
  for (mlir::BlockArgument input : function.getArguments()) {
    auto name = function.getArgAttrOfType<mlir::StringAttr>(input.getArgNumber(), nameAttribute);
    Random random(run + (name ? llvm::xxh3_64bits(name.getValue()) : input.getArgNumber() << 8));
    inputs.push_back(
        makeRandomTensor(elementTypeOf(input), valuesOf(shapeOf(input), dims), random));
  }
  return inputs;
}

} // namespace tenon::fuzz
