// Finds the deepest chain of calls. Code that is not ours gets an allowance; docs/targets.md states
// those, and test/models/targets/test_stack.py holds real programs to them.
#include "compiler/codegen/llvm/Stack.h"

#include "compiler/target/Target.h"

#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"

namespace tenon {
namespace {

/// The runtime's frames between an entry point and the model's functions.
constexpr int64_t runtimeCallBytes = 384;
/// Its deepest on their own, which word a failure: of any call, and of giving a state its shape.
constexpr int64_t runtimeBytes = 704, runtimeStateBytes = 1024;
/// For memcpy and its like, the C compiler's arithmetic, and what the runtime does when called
/// back.
constexpr int64_t helperBytes = 192;
/// For C's math functions, and for those of them that may have to reduce a huge angle.
constexpr int64_t mathBytes = 512, trigonometryBytes = 1280;

constexpr llvm::StringLiteral runtimeEntry = "tenon_call_dense";

/// For a function that is not the model's.
int64_t getAllowance(llvm::StringRef name) {
  if (name == runtimeEntry)
    return 0;
  if (name.empty() || name.starts_with("__") || name.starts_with("mem"))
    return helperBytes;
  name.consume_back("f");
  return llvm::is_contained({"sin", "cos", "tan", "sincos"}, name) ? trigonometryBytes : mathBytes;
}

class FrameReader : public llvm::MachineFunctionPass {
public:
  explicit FrameReader(StackFrames &frames) : MachineFunctionPass(identity), frames(frames) {}

  void getAnalysisUsage(llvm::AnalysisUsage &usage) const override {
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(llvm::MachineFunction &function) override {
    const llvm::MachineFrameInfo &layout = function.getFrameInfo();
    const llvm::TargetSubtargetInfo &cpu = function.getSubtarget();
    StackFrame &frame = frames[function.getName().str()];
    uint64_t bytes = layout.getStackSize();
    if (cpu.getRegisterInfo()->hasStackRealignment(function))
      bytes += layout.getMaxAlign().value();
    if (!cpu.getFrameLowering()->hasReservedCallFrame(function))
      bytes += layout.getMaxCallFrameSize();
    frame.bytes = int64_t(bytes);
    frame.isFixed = !layout.hasVarSizedObjects() &&
                    llvm::none_of(llvm::seq(layout.getObjectIndexEnd()), [&](int object) {
                      return layout.getStackID(object) == llvm::TargetStackID::ScalableVector;
                    });

    // The back end may turn a direct call into one through a register, and adds calls of its own.
    for (const llvm::Instruction &instruction : llvm::instructions(function.getFunction()))
      if (auto *call = llvm::dyn_cast<llvm::CallInst>(&instruction); call && !call->isInlineAsm())
        if (const llvm::Function *callee = call->getCalledFunction();
            !callee || !callee->isIntrinsic())
          frame.callees.insert(callee ? callee->getName().str() : "");
    for (const llvm::MachineBasicBlock &block : function)
      for (const llvm::MachineInstr &instruction : block.instrs())
        for (const llvm::MachineOperand &operand : instruction.operands())
          if (operand.isSymbol() && !instruction.isInlineAsm())
            frame.callees.insert(operand.getSymbolName());
    return false;
  }

private:
  static inline char identity = 0;
  StackFrames &frames;
};

class DepthFinder {
public:
  explicit DepthFinder(const StackFrames &frames) : frames(frames) {}

  /// Of `symbol` and all that it calls, but for the runtime's entry.
  std::optional<int64_t> find(const std::string &symbol) {
    auto frame = frames.find(symbol);
    if (frame == frames.end())
      return getAllowance(symbol);
    // A function that is met again on its own path has no depth yet, and so no bound.
    auto [known, isNew] = depths.try_emplace(symbol);
    if (!isNew || !frame->second.isFixed)
      return known->second;
    int64_t deepest = 0;
    for (const std::string &callee : frame->second.callees) {
      std::optional<int64_t> depth = find(callee);
      if (!depth)
        return std::nullopt;
      deepest = std::max(deepest, *depth);
    }
    return known->second = frame->second.bytes + deepest;
  }

private:
  const StackFrames &frames;
  std::map<std::string, std::optional<int64_t>> depths;
};

} // namespace

llvm::Pass *createFrameReader(StackFrames &frames) { return new FrameReader(frames); }

std::optional<int64_t> findStackSize(const StackFrames &frames, const llvm::Triple &triple,
                                     bool hasStates) {
  if (!isFirmware(triple) || !(triple.isARM() || triple.isThumb() || triple.isRISCV()))
    return std::nullopt;
  DepthFinder finder(frames);
  int64_t aboveRuntime = 0, belowRuntime = 0;
  for (const auto &[symbol, frame] : frames) {
    std::optional<int64_t> depth = finder.find(symbol);
    if (!depth)
      return std::nullopt;
    int64_t &deepest = frame.callees.contains(runtimeEntry.str()) ? aboveRuntime : belowRuntime;
    deepest = std::max(deepest, *depth);
  }
  constexpr int64_t alignment = 16;
  return llvm::alignTo(aboveRuntime + std::max(hasStates ? runtimeStateBytes : runtimeBytes,
                                               runtimeCallBytes + belowRuntime),
                       alignment);
}

} // namespace tenon
