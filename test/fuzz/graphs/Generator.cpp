// Decides a graph's size, extents, sequence of ops and outputs.
#include "test/fuzz/graphs/Generator.h"

namespace tenon::fuzz {

/// The elementwise ones come first.
const Generator::Family Generator::families[] = {
    {"map", 24, &Generator::map},
    {"cast", 4, &Generator::cast},
    {"reshape", 7, &Generator::reshape},
    {"transpose", 7, &Generator::transpose},
    {"slice", 7, &Generator::slice},
    {"broadcast", 3, &Generator::broadcast},
    {"concat", 10, &Generator::concat},
    {"split", 6, &Generator::split},
    {"pad", 5, &Generator::pad},
    {"gather", 4, &Generator::gather},
    {"scatter", 3, &Generator::scatter},
    {"reduce", 7, &Generator::reduce},
    {"pool", 4, &Generator::pool},
    {"softmax", 3, &Generator::softmax},
    {"normalize", 3, &Generator::normalize},
    {"matmul", 8, &Generator::matmul},
    {"conv", 7, &Generator::conv},
    {"again", 7, &Generator::again},
    {"if", 2, &Generator::ifElse},
    {"loop", 2, &Generator::loop},
    {"while", 1, &Generator::loopWhile},
    {"size", 3, &Generator::sized},
};

Generator::Generator(uint64_t seed, FuncOp function, ArrayRef<std::string> excluded)
    : random(seed), function(function), builder(function.getBody()),
      graph(builder, function.getLoc()), excluded(excluded), runs(random.percent(45) ? 4 : 1),
      budget(random.pick({200, 200, 2000, 2000, 2000, 2000, 10000, 10000, 60000, 150000})),
      mainType(random.percent(50) ? ElementType::F32 : random.pick(getAllElementTypes())) {
  SmallVector<const Family *> chosen;
  for (int count = random.pick({0, 1, 2, 3, 3}); count > 0; --count)
    chosen.push_back(&pickFamily());
  favorites = chosen;
  isElementwise = random.percent(10);
}

void Generator::build() {
  int64_t rank = random.pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 6, 7, 8});
  values.push_back(input(mainType, pickShape(rank, budget / 2)));
  // Long graphs reach the limits on the size of a kernel and on chains of views.
  grow(budget <= 200 && random.percent(20) ? 30 : random.pick({1, 2, 3, 4, 5, 6, 8, 12}));

  // Values that nothing uses yet would be wasted. The others add fan-out and repeats.
  SmallVector<Value> outputs;
  int extraPercent = isElementwise || random.percent(20) ? 50 : 6;
  for (Value value : values)
    if (value.use_empty() || random.percent(extraPercent))
      outputs.insert(outputs.begin() + random.between(0, std::ssize(outputs)), value);
  if (outputs.empty() || random.percent(8))
    outputs.push_back(values.back());
  mlir::func::ReturnOp::create(builder, function.getLoc(), outputs);
  setRuns(function->getParentOfType<ModuleOp>(), runs);
}

void Generator::grow(int64_t count) {
  for (int attempt = 0; count > 0 && attempt < 100; ++attempt) {
    mlir::Block *block = builder.getInsertionBlock();
    Operation *last = block->empty() ? nullptr : &block->back();
    size_t known = values.size();
    Value result = (this->*pickFamily().apply)(pickValue());
    if (result && !graph.hasFailed() && rankOf(result) <= TENON_MAX_RANK &&
        getMost(product(shapeOf(result))) <= budget) {
      if (!llvm::is_contained(values, result))
        values.push_back(result);
      --count;
      continue;
    }
    graph.takeError();
    values.truncate(known);
    while (!block->empty() && &block->back() != last)
      block->back().erase();
  }
}

const Generator::Family &Generator::pickFamily() {
  if (isElementwise)
    return families[random.percent(15)];
  if (!favorites.empty() && random.percent(65))
    return *random.pick(favorites);
  while (true)
    if (const Family &family = families[random.below(std::ssize(families))];
        random.below(families[0].weight) < family.weight &&
        !llvm::is_contained(excluded, family.name))
      return family;
}

Value Generator::pickValue() { return random.percent(75) ? values.back() : random.pick(values); }

ElementType Generator::pickType() {
  return random.percent(40) ? mainType : random.pick(getAllElementTypes());
}

Expr Generator::pickExtent(int64_t limit) {
  auto pickNumber = [&](int emptyPercent) {
    if (random.percent(emptyPercent))
      return int64_t(0);
    while (true) {
      int64_t extent = random.percent(limit > 5000 ? 10 : 45)
                           ? random.pick({1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7})
                           : random.pick({8, 8, 12, 16, 16, 24, 32, 48, 64, 96, 128, 256, 1024}) +
                                 random.pick({-1, 0, 0, 0, 1, 3});
      if (extent <= std::max<int64_t>(limit, 1))
        return extent;
    }
  };
  if (runs.size() == 1 || limit < 2 || random.percent(60))
    return pickNumber(1);
  if (!symbols.empty() && random.percent(40))
    if (Expr symbol = random.pick(symbols); getMost(symbol) <= limit)
      return symbol;
  // The first runs do real work, and the last ones look for the edges.
  return addSymbol([&](const DimValues &dims) {
    bool isEdge = &dims >= &runs[2];
    return isEdge && random.percent(30) ? 1 : pickNumber(&dims == &runs.back() ? 35 : 0);
  });
}

Shape Generator::pickShape(int64_t rank, int64_t limit) {
  Shape shape(rank);
  for (int64_t axis : random.permutation(rank)) {
    shape[axis] = pickExtent(--rank > 1 ? limit >> rank : limit);
    limit /= std::max<int64_t>(getMost(shape[axis]), 1);
  }
  return shape;
}

SmallVector<int64_t> Generator::pickAxes(int64_t rank) {
  SmallVector<int64_t> axes = random.permutation(rank);
  if (random.percent(30))
    llvm::sort(axes, std::greater());
  axes.truncate(std::min(rank, random.pick<int64_t>({1, 1, 1, 2, 2, rank})));
  return axes;
}

Expr Generator::addSymbol(llvm::function_ref<int64_t(const DimValues &)> compute) {
  std::string name = "d" + std::to_string(runs[0].size());
  for (DimValues &dims : runs) {
    int64_t value = compute(dims);
    dims[name] = value;
  }
  // Only an input can give a symbol its value. This one is dropped if another does.
  Expr symbol = symbols.emplace_back(Expr::symbol(name));
  addInput(function, TensorType::get(function.getContext(), ElementType::U8, symbol));
  return symbol;
}

Expr Generator::pickPart(const Expr &extent) {
  if (runs.size() > 1 && random.percent(25))
    return addSymbol([&](const DimValues &dims) {
      return random.between(0, std::max<int64_t>(valueOf(extent, dims), 0));
    });
  if (random.percent(35))
    return floorDiv(extent, random.between(2, 3));
  int64_t most = std::max<int64_t>(getMost(extent), 1);
  Expr part = min(random.between(1, random.percent(40) ? 3 : most), extent);
  return random.percent(50) || part == extent ? part : extent - part;
}

int64_t Generator::getLeast(const Expr &expr) const {
  int64_t least = INT64_MAX;
  for (const DimValues &dims : runs)
    least = std::min(least, valueOf(expr, dims));
  return least;
}

int64_t Generator::getRoom(ShapeRef shape) const {
  return budget / std::max<int64_t>(getMost(product(shape)), 1);
}

Value addInput(FuncOp function, TensorType type) {
  mlir::Builder builder(function.getContext());
  // Names stay as other inputs go, since they seed the elements.
  int64_t number = 0;
  if (unsigned count = function.getNumArguments())
    if (auto last = function.getArgAttrOfType<mlir::StringAttr>(count - 1, nameAttribute))
      last.getValue().drop_front().getAsInteger(10, number);
  mlir::NamedAttribute name(nameAttribute, builder.getStringAttr("x" + Twine(number + 1)));
  std::ignore = function.insertArgument(function.getNumArguments(), type,
                                        builder.getDictionaryAttr(name), function.getLoc());
  return function.getArguments().back();
}

/// The symbols that an op's types and attributes mention.
static void collectSymbols(Operation *op, llvm::StringSet<> &names) {
  auto collect = [&](ShapeRef exprs) {
    for (const Expr &expr : exprs)
      expr.walk([&](const Atom &atom) { names.insert(atom.name); });
  };
  for (Value result : op->getResults())
    collect(shapeOf(result));
  for (mlir::NamedAttribute attribute : op->getAttrDictionary())
    if (auto exprs = dyn_cast<ExprsAttr>(attribute.getValue()))
      collect(exprs.getValue());
}

std::string tidyAndPrint(ModuleOp module) {
  auto function = module.lookupSymbol<FuncOp>("main");
  // A dead region's ops go with it, and only then is what they used dead.
  for (bool hasErased = true; std::exchange(hasErased, false);) {
    SmallVector<Operation *> ops;
    function.getBody().walk<mlir::WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : llvm::reverse(ops))
      if (op->getNumResults() > 0 && op->use_empty()) {
        op->erase();
        hasErased = true;
      }
  }
  llvm::StringSet<> needed, bound;
  function.getBody().walk([&](Operation *op) { collectSymbols(op, needed); });
  llvm::BitVector unused(function.getNumArguments());
  for (bool isUsed : {true, false})
    for (mlir::BlockArgument input : function.getArguments()) {
      if (input.use_empty() == isUsed)
        continue;
      bool bindsSymbol = false;
      for (const Expr &extent : shapeOf(input))
        if (const Atom *atom = extent.getAtom(); atom && needed.contains(atom->name))
          bindsSymbol |= bound.insert(atom->name).second;
      unused[input.getArgNumber()] = !isUsed && !bindsSymbol;
    }
  std::ignore = function.eraseArguments(unused);
  function.removeResAttrsAttr();
  function.setType(mlir::FunctionType::get(module.getContext(), function.getArgumentTypes(),
                                           function.front().getTerminator()->getOperandTypes()));
  for (unsigned number : llvm::seq(function.getNumResults()))
    function.setResultAttr(number, nameAttribute,
                           mlir::StringAttr::get(module.getContext(), "y" + Twine(number)));
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream);
  return text;
}

std::string generateGraph(uint64_t seed, ArrayRef<std::string> excluded) {
  GraphContext context;
  mlir::OwningOpRef<ModuleOp> module = ModuleOp::create(mlir::UnknownLoc::get(&context));
  auto function =
      FuncOp::create(module->getLoc(), "main", mlir::FunctionType::get(&context, {}, {}));
  module->push_back(function);
  function.addEntryBlock();
  Generator(seed, function, excluded).build();
  return tidyAndPrint(*module);
}

} // namespace tenon::fuzz
