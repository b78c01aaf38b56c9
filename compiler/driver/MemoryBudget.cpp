// Differentiation decides what is saved, and without it layout what runs in patches. Either can
// only guess at the arenas that fusion will make of that. So it gets an allowance, the plan is
// measured, and the stages run again with an allowance that makes up for the guess's error.
#include "compiler/driver/MemoryBudget.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/transforms/memory/Footprint.h"

#include <numeric>

namespace tenon {
namespace {

constexpr int maxCorrections = 5;
/// A plan that leaves less than this share of the budget unused is not worth another trial.
constexpr int64_t slackShare = 16;

/// As the flag takes it, and no less than `bytes`.
std::string roundUp(int64_t bytes) {
  auto [unit, suffix] = bytes >= 32 << 20   ? std::pair(1 << 20, "M")
                        : bytes >= 32 << 10 ? std::pair(1 << 10, "K")
                                            : std::pair(1, "");
  return std::to_string(llvm::divideCeilSigned(bytes, unit)) + suffix;
}

llvm::Error check(ModuleOp module, const Footprint &footprint, int64_t budget) {
  if (footprint.getTotal() <= budget)
    return llvm::Error::success();
  std::string need =
      findFunction(module, Role::Forward)
          ? llvm::formatv("a training step needs at least {0}: {1} of saved values and {2} of "
                          "workspace",
                          footprint.getTotal(), footprint.saved, footprint.workspace)
                .str()
          : llvm::formatv("a call needs at least {0} of workspace", footprint.workspace).str();
  return makeError("--memory-budget is {0} bytes, but {1}; raise it to {2}, or use smaller inputs",
                   budget, need, roundUp(footprint.getTotal()));
}

/// Runs the stages on a module again and again. Meanwhile the module holds a copy of itself, which
/// keeps the passes from freeing its weights.
class Trials {
public:
  Trials(ModuleOp module, const PipelineOptions &options, StageRunner runStages)
      : module(module), source(module.clone()), given(options), options(options),
        runStages(runStages) {
    source.setName(sourceModuleName);
    module.push_back(source);
    if (options.remark)
      this->options.remark = [this](StringRef text) { remarks.push_back(text.str()); };
  }
  Trials(const Trials &) = delete;
  Trials &operator=(const Trials &) = delete;
  ~Trials() {
    source.erase();
    releaseUnusedWeights(module);
    for (const std::string &text : remarks)
      given.remark(text);
  }

  /// Brings the module to `last`, from where it is if it is on the way there.
  llvm::Error run(std::optional<int64_t> allowance, Stage last) {
    bool isTraining = !options.gradient.targets.empty();
    std::optional<int64_t> &current =
        isTraining ? options.gradient.allowance : options.patchAllowance;
    if (allowance != current || last < getStage(module))
      restore();
    current = allowance;
    // Winograd's planes are several times the size of their maps.
    options.allowsWinograd = given.allowsWinograd && !options.patchAllowance;
    return runStages(module, options, last);
  }

  llvm::Expected<int64_t> measure(std::optional<int64_t> allowance, Stage last = Stage::Plan) {
    if (llvm::Error error = run(allowance, last))
      return error;
    return Footprint(module).getTotal();
  }

private:
  void restore() {
    mlir::OwningOpRef<ModuleOp> copy = source.clone();
    copy->removeSymNameAttr();
    source->remove();
    module.getBodyRegion().takeBody(copy->getBodyRegion());
    module->setDiscardableAttrs(copy.get()->getDiscardableAttrDictionary());
    module.push_back(source);
    remarks.clear();
  }

  ModuleOp module, source;
  const PipelineOptions &given;
  PipelineOptions options;
  StageRunner runStages;
  /// Of the last trial.
  std::vector<std::string> remarks;
};

/// Nothing if the usual choice fits, and 0, which asks for the least memory, if no other does.
llvm::Expected<std::optional<int64_t>> findAllowance(Trials &trials, int64_t budget) {
  int64_t need = 0;
  for (Stage stage : {Stage::Simplify, Stage::Plan})
    if (need <= budget)
      if (llvm::Error error = trials.measure(std::nullopt, stage).moveInto(need))
        return error;
  if (need <= budget)
    return std::nullopt;

  int64_t slack = budget / slackShare, fitting = 0, failing = INT64_MAX, allowance = budget;
  for (int round = 0; round <= maxCorrections && failing - fitting > slack; ++round) {
    int64_t previous = need;
    if (llvm::Error error = trials.measure(allowance).moveInto(need))
      return error;
    if (need <= budget) {
      fitting = allowance;
      if (budget - need <= slack || need == previous)
        break;
      allowance = std::min(allowance + budget - need, std::midpoint(fitting, failing));
    } else {
      // Half the allowance has changed nothing, so this is likely the least.
      if (need == previous && allowance == failing / 2)
        break;
      failing = allowance;
      // A correction may be too small to change the choice, so each is larger than the last.
      allowance = std::max(allowance - ((std::min(need - budget, budget) + slack / 4) << round),
                           std::midpoint(fitting, failing));
    }
  }
  return fitting;
}

} // namespace

llvm::Error fitMemoryBudget(ModuleOp module, const PipelineOptions &options, Stage last,
                            StageRunner runStages) {
  int64_t budget = *options.memoryBudget;
  if (getStage(module) > Stage::Import) {
    if (llvm::Error error = runStages(module, options, last))
      return error;
    return check(module, Footprint(module), budget);
  }
  Trials trials(module, options, runStages);
  llvm::Expected<std::optional<int64_t>> allowance = findAllowance(trials, budget);
  if (!allowance)
    return allowance.takeError();
  if (llvm::Error error = trials.run(*allowance, *allowance == 0 ? Stage::Plan : last))
    return error;
  Footprint least(module);
  if (least.getTotal() <= budget)
    return trials.run(*allowance, last);
  // A shallow model has nothing to gain from repeating work, and may lose.
  if (llvm::Error error = trials.run(std::nullopt, Stage::Plan))
    return error;
  Footprint usual(module);
  return check(module, usual.getTotal() < least.getTotal() ? usual : least, budget);
}

} // namespace tenon
