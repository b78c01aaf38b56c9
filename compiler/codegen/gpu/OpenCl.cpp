// Shaders as OpenCL C 1.2. An f16 is held as its bits, so no extension is needed but for f64.
#include "compiler/codegen/gpu/Printer.h"

#include "compiler/codegen/gpu/ShaderOps.h"

namespace tenon::gpu {
namespace {

// clang-format off
constexpr Spelling spellings[] = {
    {"arith.select", "$0 ? $1 : $2"},  {"arith.remf", "fmod($0, $1)"},
    {"math.absf", "fabs($0)"},         {"math.roundeven", "rint($0)"},
    {"math.powf", "pow($0, $1)"},
    {"shader.barrier", "barrier(CLK_LOCAL_MEM_FENCE)"},
    {"shader.fault", "report(fault, tag, $0, $1, $2)"},
};

/// {0} is the result's type, and {1} its signed twin.
constexpr Spelling conversions[] = {
    {"arith.bitcast", "as_{0}($0)"},   {"arith.extf", "({0})$0"},
    {"arith.truncf", "({0})$0"},       {"arith.uitofp", "({0})%0"},
    {"arith.sitofp", "({0})#0"},       {"arith.fptoui", "({0})$0"},
    {"arith.fptosi", "({0})({1})$0"},
};
// clang-format on

/// Where the runtime defines no TURNS, an invocation is one thread and the macros leave no trace.
/// Unrolling the turns would take back the registers that a smaller workgroup is meant to save.
constexpr StringRef prelude = R"(#ifdef TURNS
#define PER_THREAD [TURNS]
#define OWN [turn]
#define EACH_THREAD _Pragma("unroll 1") \
  for (uint turn = 0, thread_number = get_local_id(0); turn < TURNS; \
       turn++, thread_number += get_local_size(0))
constant uint turn = 0;
#else
#define TURNS 1
#define PER_THREAD
#define OWN
#define EACH_THREAD
#endif
float widen_half(ushort bits) { return vload_half(0, (const half *)&bits); }
ushort narrow_to_half(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half *)&bits);
  return bits;
}
void report(global int *fault, int tag, uint low, uint high, uint extent) {
  if (atomic_max(fault, tag) == 0) {
    fault[1] = low;
    fault[2] = high;
    fault[3] = extent;
  }
}
)";

std::string getIntegerName(unsigned width, bool isSigned) {
  StringRef name = width <= 8 ? "char" : width == 16 ? "short" : width == 32 ? "int" : "long";
  return (isSigned ? "" : "u") + name.str();
}

std::string getTypeName(mlir::Type type) {
  if (type.isInteger(1))
    return "bool";
  return type.isF32()   ? "float"
         : type.isF64() ? "double"
                        : getIntegerName(type.getIntOrFloatBitWidth(), false);
}

class OpenClPrinter : public Printer {
public:
  std::string getPrelude() const override {
    return (usesDoubles ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "") + prelude.str();
  }

private:
  bool takesTurns() const override { return true; }

  void printHead(StringRef name, ShaderAttr shader, ArrayRef<Access> accesses) override {
    usesDoubles |= shader.getDoubles();
    isWritten.assign(shader.getWritable().size(), false);
    for (const Access &access : accesses)
      if (access.isStore && access.memory != sharedMemory)
        isWritten[access.memory] = true;
    std::string index = getIntegerName(shader.getIndexBits(), true);
    line("kernel __attribute__((reqd_work_group_size({0} / TURNS, 1, 1))) void {1}(",
         shader.getThreads(), name);
    for (auto [number, written] : llvm::enumerate(isWritten))
      line("    global {0}uchar *restrict b{1}, ulong b{1}_bytes,", written ? "" : "const ",
           number);
    std::string last = llvm::formatv("{0}{1} group_count, {1} tag",
                                     shader.getCanFault() ? "global int *fault, " : "", index);
    for (size_t number : llvm::seq(shader.getParameters()))
      last += llvm::formatv(", {0} p{1}", index, number).str();
    line("    {0}) {{", last);
    if (shader.getSharedBytes())
      line("  local uint4 tile[{0}];", shader.getSharedBytes() / 16);
    line("  const u{0} group_number = get_group_id(0), thread_number = get_local_id(0);", index);
  }

  void printAccess(const Access &access) override {
    size_t count = access.values.size();
    std::string type = getTypeName(access.getType()) + (count > 1 ? std::to_string(count) : "");
    std::string base =
        access.memory == sharedMemory
            ? llvm::formatv("(local {0} *)tile", type).str()
            : llvm::formatv("(global {0}{1} *)(b{2} + b{2}_bytes)",
                            isWritten[access.memory] ? "" : "const ", type, access.memory)
                  .str();
    // Apart from the index, the displacement becomes part of the instruction.
    std::string place =
        llvm::formatv("({0} + {1})[{2}]", base, widen(access.index, true), access.displacement);
    if (access.isRaise)
      return line("atomic_max(&{0}, {1});", place, get(access.values[0]));
    if (access.isStore) {
      auto elements = llvm::map_range(access.values, [&](Value value) { return get(value); });
      return line("{0} = ({1})({2});", place, type, llvm::join(elements, ", "));
    }
    std::string name = createName();
    line("const {0} {1} = {2};", type, name, place);
    for (auto [lane, value] : llvm::enumerate(access.values))
      names[value] = count > 1 ? name + ".s" + llvm::utohexstr(lane) : name;
  }

  std::string declare(StringRef name, mlir::Type type, bool isVariable) override {
    return (isVariable ? "" : "const ") + getTypeName(type) + " " + name.str();
  }

  std::string spellLiteral(mlir::Type type, const llvm::APInt &bits) override {
    if (type.isInteger(1))
      return bits.isOne() ? "true" : "false";
    std::string integer =
        llvm::utostr(bits.getZExtValue()) + (bits.getBitWidth() > 32 ? "ul" : "u");
    if (bits.getBitWidth() < 32)
      return "(" + getTypeName(type) + ")" + integer;
    if (type.isInteger())
      return integer;
    llvm::APFloat number(cast<mlir::FloatType>(type).getFloatSemantics(), bits);
    return number.isFinite() ? spellDigits(number)
                             : "as_" + getTypeName(type) + "(" + integer + ")";
  }

  std::string widen(Value value, bool isSigned) override {
    unsigned width = getWidth(value);
    if (width == 1)
      return (isSigned ? "(-(int)" : "((uint)") + get(value) + ")";
    std::string own = isSigned ? "(" + getIntegerName(width, true) + ")" + get(value) : get(value);
    return width >= 32 ? own : "(" + getIntegerName(32, isSigned) + ")" + own;
  }

  /// The declaration that takes the result converts it.
  std::string narrow(mlir::Type type, const std::string &result, bool) override {
    return type.isInteger(1) ? "(" + result + ") & 1" : result;
  }

  std::string getLowWord(Value value) override { return "(uint)" + get(value); }

  std::optional<std::string> spellSpecially(Operation *op) override {
    if (std::optional<StringRef> pattern = find(spellings, op))
      return expand(*pattern, op);
    std::optional<StringRef> pattern = find(conversions, op);
    if (!pattern)
      return std::nullopt;
    mlir::Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
    if ((from.isF16() && to.isF32()) || (from.isF32() && to.isF16()))
      return expand(to.isF32() ? "widen_half($0)" : "narrow_to_half($0)", op);
    return expand(llvm::formatv(false, pattern->str().c_str(), getTypeName(to),
                                getIntegerName(to.getIntOrFloatBitWidth(), true))
                      .str(),
                  op);
  }

  SmallVector<bool> isWritten;
  bool usesDoubles = false;
};

} // namespace

std::unique_ptr<Printer> createOpenClPrinter() { return std::make_unique<OpenClPrinter>(); }

} // namespace tenon::gpu
