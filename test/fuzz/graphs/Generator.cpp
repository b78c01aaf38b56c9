// Decides a graph's size, extents, sequence of ops and outputs.
#include "test/fuzz/graphs/Generator.h"

namespace tenon::fuzz {

/// The first is the heaviest, and the second is elementwise too.
const Generator::Family Generator::families[] = {
    {"map", 24, &Generator::map},
    {"cast", 4, &Generator::cast},
    {"bitcast", 2, &Generator::bitCast},
    {"steps", 4, &Generator::steps},
    {"activation", 2, &Generator::activation},
    {"arithmetic", 5, &Generator::arithmetic},
    {"reshape", 7, &Generator::reshape},
    {"transpose", 7, &Generator::transpose},
    {"slice", 7, &Generator::slice},
    {"broadcast", 3, &Generator::broadcast},
    {"concat", 10, &Generator::concat},
    {"split", 6, &Generator::split},
    {"pad", 5, &Generator::pad},
    {"gather", 4, &Generator::gather},
    {"scatter", 3, &Generator::scatter},
    {"rearrange", 3, &Generator::rearrange},
    {"shifts", 3, &Generator::shifts},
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
    {"growing", 2, &Generator::growing},
    {"size", 3, &Generator::sized},
    {"stretch", 2, &Generator::stretched},
    {"ragged", 2, &Generator::ragged},
    {"scan", 1, &Generator::scan},
    {"sort", 1, &Generator::sort},
    {"selection", 1, &Generator::selection},
    {"resample", 1, &Generator::resample},
    {"cache", 2, &Generator::cache},
    {"recurrence", 3, &Generator::recurrence},
};

/// These can only start a graph. The first is the heaviest.
const Generator::Family Generator::networks[] = {
    {"image", 8, &Generator::image},
    {"perceptron", 4, &Generator::perceptron},
    {"attention", 4, &Generator::attention},
};

Generator::Generator(uint64_t seed, FuncOp function, ArrayRef<std::string> excluded)
    : random(seed), function(function), builder(function.getBody()),
      graph(builder, function.getLoc()), excluded(excluded), runs(random.percent(45) ? 4 : 1),
      budget(
          random.pick({200, 200, 200, 2000, 2000, 2000, 2000, 2000, 10000, 10000, 30000, 100000})),
      mainType(random.percent(50) ? ElementType::F32 : random.pick(getAllElementTypes())) {
  SmallVector<const Family *> chosen;
  for (int count = random.pick({0, 1, 2, 3, 3}); count > 0; --count)
    chosen.push_back(&pickFamily());
  favorites = chosen;
  isElementwise = random.percent(10);
}

void Generator::build() {
  if (Value start = random.percent(16) ? startNetwork() : nullptr) {
    values.push_back(start);
    grow(random.pick({0, 0, 0, 1, 2}));
  } else {
    int64_t rank = random.pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 6, 7, 8});
    values.push_back(input(mainType, pickShape(rank, budget / 2)));
    // Long graphs reach the limits on the size of a kernel and on chains of views.
    grow(budget <= 200 && random.percent(8) ? 30 : random.pick({1, 2, 2, 3, 3, 4, 5, 6, 10}));
  }
  finish();
}

Value Generator::startNetwork() {
  const Family &family = pickFrom(networks);
  budget = 60000;
  isElementwise = false;
  return llvm::is_contained(excluded, family.name) ? nullptr : attempt(family, nullptr);
}

void Generator::finish() {
  // As a table of positions limits the length of a text. The largest run is then refused.
  if (!symbols.empty() && random.percent(10))
    if (Expr symbol = random.pick(symbols); getLeast(symbol) < getMost(symbol))
      graph.require(getMost(symbol) - 1 - symbol, "{0} is too long", symbol);
  for (State &state : states)
    if (!state.next)
      state.next = pickNextValue(state.current);
  // Values that nothing uses yet would be wasted. The others add fan-out and repeats.
  SmallVector<Value> outputs = finalValues;
  int extraPercent = isElementwise || random.percent(20) ? 50 : 6;
  for (Value value : values)
    if (value.use_empty() || random.percent(extraPercent))
      outputs.insert(outputs.begin() + random.between(0, std::ssize(outputs)), value);
  if (outputs.empty() || random.percent(8))
    outputs.push_back(values.back());
  size_t firstState = outputs.size();
  for (const State &state : states)
    outputs.push_back(state.next);
  mlir::func::ReturnOp::create(builder, function.getLoc());
  setOutputs(function, outputs);
  namer.declare(function);
  for (auto [number, state] : llvm::enumerate(states))
    function.setResultAttr(
        firstState + number, nextOfAttribute,
        getInputName(function, llvm::cast<mlir::BlockArgument>(state.current).getArgNumber()));
  auto module = function->getParentOfType<ModuleOp>();
  setRuns(module, runs);
  if (!limits.empty())
    module->setAttr(growthAttribute, limits.getDictionary(module.getContext()));
}

void Generator::grow(int64_t count) {
  for (int tries = 0; count > 0 && tries < 100; ++tries) {
    const Family &family = pickFamily();
    if (Value result = attempt(family, pickValue())) {
      if (!llvm::is_contained(values, result))
        values.push_back(result);
      --count;
    }
  }
}

Value Generator::attempt(const Family &family, Value x) {
  // Inside an op that has failed, another attempt would clear the failure.
  if (graph.hasFailed())
    return nullptr;
  mlir::Block *block = builder.getInsertionBlock();
  Operation *last = block->empty() ? nullptr : &block->back();
  size_t valueCount = values.size(), finalCount = finalValues.size(), stateCount = states.size();
  Value result = (this->*family.apply)(x);
  if (result && !graph.hasFailed() && rankOf(result) <= TENON_MAX_RANK) {
    // All that follows from an empty tensor tends to be empty too, and shows little.
    int64_t count = getMost(product(shapeOf(result)));
    if (count <= budget && (count > 0 || random.percent(25)))
      return result;
  }
  graph.takeError();
  values.truncate(valueCount);
  finalValues.truncate(finalCount);
  states.truncate(stateCount);
  while (!block->empty() && &block->back() != last)
    block->back().erase();
  return nullptr;
}

const Generator::Family &Generator::pickFamily() {
  if (isElementwise)
    return families[random.percent(15)];
  if (!favorites.empty() && random.percent(65))
    return *random.pick(favorites);
  while (true)
    if (const Family &family = pickFrom(families); !llvm::is_contained(excluded, family.name))
      return family;
}

const Generator::Family &Generator::pickFrom(ArrayRef<Family> table) {
  while (true)
    if (const Family &family = table[random.below(std::ssize(table))];
        random.below(table[0].weight) < family.weight)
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
