// Gives a kernel its phases, and packs the tasks of each into as few shaders as the bindings allow.
#include "compiler/codegen/gpu/Phases.h"

#include "compiler/codegen/gpu/Scope.h"
#include "compiler/codegen/program/Lowering.h"
#include "compiler/dialect/Reducing.h"

namespace tenon::gpu {
namespace {

void addPhases(Kernel &kernel, FuncOp pad) {
  unsigned padSlot = kernel.slots.size() - 1;
  if (auto contraction = llvm::dyn_cast_if_present<ContractOp>(findTiled(kernel.function)))
    addTiles(kernel, contraction);
  else if (auto scatter = getResults(kernel.function)[0].getDefiningOp<ScatterOp>())
    addScatter(kernel, scatter);
  else
    addNests(kernel);
  if (!pad)
    return;
  if (kernel.phases.empty())
    kernel.phases.emplace_back();
  for (Phase &phase : kernel.phases)
    if (&phase == &kernel.phases.back() || phase.runs != 1)
      addBorders(kernel, phase, pad, padSlot);
}

//===--- Bindings ---===//

/// Moves the slots of a memory to a new place in the scratch, and gives the task that copies it.
Task moveToScratch(Kernel &kernel, int64_t memory) {
  constexpr int64_t words = vectorBytes / 4;
  Loop vectors{0, ceilDiv(kernel.memories[memory].bytes, vectorBytes)};
  unsigned copy = kernel.addScratch(ElementType::U32, vectors.extent * words);
  Expr start = kernel.slots[copy].offset * 4;
  for (Slot &slot : kernel.slots)
    if (slot.memory == memory)
      slot = {slot.type, kernel.getScratch(),
              floorDiv(start, getByteSize(slot.type)) + slot.offset};
  unsigned original = kernel.slots.size();
  kernel.slots.push_back({ElementType::U32, memory, 0});
  Nest nest{.loops = {vectors}};
  for (int64_t word : llvm::seq(words)) {
    Expr address = vectors.getIndex() * words + word;
    ScalarOp load{
        .kind = ScalarOp::Load, .type = ElementType::U32, .slot = original, .expr = address};
    nest.stores.push_back({copy, address, kernel.program.get(load)});
  }
  return getElementwiseTask(kernel, nest);
}

/// Copies the smallest tensors that a task only reads to the scratch, until the rest can be bound.
/// Gives the copies, which must be done before any later task, since those use them too.
std::vector<Task> stageOperands(Kernel &kernel, const Task &task) {
  SmallVector<int64_t> candidates = kernel.getMemories(task.slots);
  llvm::erase(candidates, kernel.getScratch());
  for (const Slot &result :
       ArrayRef(kernel.slots)
           .slice(kernel.function.getNumArguments(), kernel.function.getNumResults()))
    llvm::erase(candidates, result.memory);
  llvm::sort(candidates, [&](int64_t a, int64_t b) {
    return std::pair(kernel.memories[a].estimatedBytes, a) <
           std::pair(kernel.memories[b].estimatedBytes, b);
  });
  std::vector<Task> copies;
  for (int64_t memory : candidates) {
    if (kernel.getMemories(task.slots).size() <= kernel.maxBindings)
      break;
    copies.push_back(moveToScratch(kernel, memory));
  }
  return copies;
}

/// How many of the first tasks one shader can bind the memories of; at least one.
size_t countSharingTasks(const Kernel &kernel, ArrayRef<Task> tasks) {
  SmallVector<unsigned> slots = tasks[0].slots;
  size_t count = 1;
  for (; count < tasks.size(); ++count) {
    slots.append(tasks[count].slots);
    if (kernel.getMemories(slots).size() > kernel.maxBindings)
      break;
  }
  return count;
}

//===--- Shaders ---===//

/// Nothing if the tasks have no work.
std::optional<Step> buildStep(const Kernel &kernel, const Phase &phase, ArrayRef<Task> tasks,
                              std::vector<FuncOp> &shaders) {
  Shape shares;
  Expr perRound;
  for (const Task &task : tasks)
    perRound += shares.emplace_back(ceilDiv(task.groups, phase.rounds));
  Expr groups = perRound * phase.rounds;
  if (groups == 0)
    return std::nullopt;

  ShaderBuilder builder(kernel);
  Scope scope(builder);
  Expr thread = scope.bind({ThreadId, tasks[0].threads}, builder.getThread());
  Loop round{StepId, phase.rounds}, place{LaneId, perRound};
  scope = scope.enter({round, place}, scope.bind({GroupId, groups}, builder.getGroup()));
  scope.isValid = {};
  Expr start;
  for (auto [task, share] : llvm::zip(tasks, shares)) {
    Expr position = place.getIndex() - start;
    Value hasBegun = scope.isLess(-1, position);
    builder.when(builder.both(hasBegun, scope.isLess(position, share)), [&] {
      Scope inner = scope;
      task.emit(inner,
                inner.bind({GroupId, share * phase.rounds}, round.getIndex() * share + position),
                thread);
    });
    start += share;
  }
  if (kernel.indexGuard)
    builder.getParameter(*kernel.indexGuard);

  FuncOp shader = shaders.emplace_back(builder.finish(tasks[0].threads));
  size_t number = shaders.size() - 1;
  shader.setName((FuncOp(kernel.function).getName() + "_" + Twine(number)).str());
  return Step{number, groups * phase.runs, builder.memories, builder.parameters};
}

} // namespace

std::vector<Step> lowerKernel(Kernel &kernel, FuncOp pad, std::vector<FuncOp> &shaders) {
  addPhases(kernel, pad);
  Phase copies;
  for (const Phase &phase : kernel.phases)
    for (const Task &task : phase.tasks)
      llvm::append_range(copies.tasks, stageOperands(kernel, task));
  kernel.phases.insert(kernel.phases.begin(), std::move(copies));

  std::vector<Step> steps;
  for (const Phase &phase : kernel.phases)
    for (ArrayRef<Task> left = phase.tasks; !left.empty();) {
      size_t count = countSharingTasks(kernel, left);
      if (std::optional<Step> step = buildStep(kernel, phase, left.take_front(count), shaders))
        steps.push_back(std::move(*step));
      left = left.drop_front(count);
    }
  return steps;
}

} // namespace tenon::gpu
