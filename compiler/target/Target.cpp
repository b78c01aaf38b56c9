// Turns --target and --cpu into the variants to compile.
#include "compiler/target/Target.h"

#include "compiler/target/Backends.h"
#include "compiler/target/Features.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/ARMTargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <bit>

namespace tenon {
namespace {

using llvm::StringRef;
using llvm::Triple;

/// What an operating system's usual distributions assume. Others take LLVM's default.
struct Baseline {
  Triple::ArchType architecture;
  llvm::StringLiteral cpu, features;
};
constexpr Baseline baselines[] = {
    {Triple::x86_64, "x86-64", ""},
    {Triple::x86, "pentium4", ""},
    {Triple::aarch64, "generic", "+neon"},
    {Triple::riscv64, "generic-rv64", "+m,+a,+f,+d,+c"},
    {Triple::riscv32, "generic-rv32", "+m,+a,+f,+d,+c"},
    {Triple::wasm32, "generic", "+simd128"},
    {Triple::wasm64, "generic", "+simd128"},
    {Triple::loongarch64, "generic-la64", "+d,+lsx"},
    {Triple::ppc64le, "pwr8", ""},
};

/// Gathers and scatters are microcoded on AMD, and on Intel since the Downfall fix. AVX10.2 has no
/// bit among those that the runtime checks, so it cannot be used.
constexpr llvm::StringLiteral x86Policy = "+prefer-no-gather,+prefer-no-scatter,-avx10.2";
/// True of every recent core, though not of LLVM's generic one.
constexpr llvm::StringLiteral recentX86Tuning =
    "+fast-variable-crosslane-shuffle,+fast-variable-perlane-shuffle,+fast-vector-fsqrt";

std::string joinFeatures(StringRef first, StringRef second) {
  return (first + (first.empty() || second.empty() ? "" : ",") + second).str();
}

std::unique_ptr<llvm::MCSubtargetInfo> getSubtarget(const Triple &triple, StringRef cpu,
                                                    StringRef features) {
  const llvm::Target *backend = llvm::cantFail(findBackend(triple));
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      backend->createMCSubtargetInfo(triple, cpu, features));
}

/// Fills in what follows from a target's CPU and features.
void describe(Target &target) {
  llvm::StringSet<> features;
  for (const llvm::SubtargetFeatureKV &feature :
       getSubtarget(target.triple, target.cpu, target.features)->getEnabledProcessorFeatures())
    features.insert(feature.Key);
  describeFeatures(target, features);
}

/// Makes a CPU of AArch64 the generic one with those of its extensions that the runtime checks, so
/// that LLVM can select no other. Its tuning stays, and so do options such as +strict-align.
void keepCheckedExtensions(Target &target) {
  auto listExtensions = [&](StringRef cpu, StringRef features) {
    llvm::SmallVector<StringRef> names;
    for (const llvm::SubtargetFeatureKV &feature :
         getSubtarget(target.triple, cpu, features)->getEnabledProcessorFeatures())
      if (llvm::AArch64::targetFeatureToExtension(std::string("+") + feature.Key))
        names.push_back(feature.Key);
    return names;
  };
  std::string kept = "+neon";
  llvm::SmallVector<StringRef> baseline = listExtensions("generic", kept);
  for (StringRef feature : llvm::split(target.features, ','))
    if (feature.starts_with("+") && feature != "+neon" &&
        listExtensions("generic", feature) == baseline)
      kept = joinFeatures(kept, feature);
  for (StringRef name : listExtensions(target.cpu, target.features))
    if (isCheckedOnAArch64(name))
      kept = joinFeatures(kept, ("+" + name).str());
  target.cpu = "generic";
  target.features = kept;
}

bool isArm32(const Triple &triple) { return triple.isARM() || triple.isThumb(); }

bool isCortexM(llvm::ARM::ArchKind architecture) {
  return llvm::ARM::parseArchProfile(llvm::ARM::getArchName(architecture)) ==
         llvm::ARM::ProfileKind::M;
}

/// Every Cortex-M is also made without a floating-point unit, so one is used only where the triple
/// passes arguments in it. It is then at least that of the Cortex-M4F.
StringRef getArmFloatPolicy(const Triple &triple) {
  if (!isArm32(triple))
    return "";
  if (!isCortexM(llvm::ARM::parseArch(triple.getArchName())))
    return triple.isHardFloatABI() ? "+vfp2sp" : "";
  return triple.isHardFloatABI() ? "+vfp4d16sp" : "-fpregs,+soft-float";
}

/// Refuses to pass arguments in a unit that no core of the architecture has.
llvm::Error checkFloatAbi(const Target &target) {
  using llvm::ARM::ArchKind;
  if (!isArm32(target.triple) || !target.triple.isHardFloatABI() ||
      !llvm::is_contained({ArchKind::ARMV6M, ArchKind::ARMV7M, ArchKind::ARMV8MBaseline},
                          llvm::ARM::parseArch(target.triple.getArchName())))
    return llvm::Error::success();
  return llvm::createStringError(
      target.triple.getArchName() +
      " has no floating-point unit; use a target that ends in eabi, not eabihf");
}

Target makeTarget(StringRef name, const Triple &triple, StringRef cpu, StringRef tuneCpu,
                  StringRef features) {
  Target target{
      name.str(), triple, cpu.str(), tuneCpu.str(),
      joinFeatures(features, triple.isX86() ? StringRef(x86Policy) : getArmFloatPolicy(triple))};
  if (triple.isAArch64())
    keepCheckedExtensions(target);
  describe(target);
  return target;
}

std::vector<Target> getPortableTargets(const Triple &triple) {
  if (triple.getArch() != Triple::x86_64)
    return {getBaselineTarget(triple)};
  return {makeTarget("avx512", triple, "x86-64-v4", "generic", recentX86Tuning),
          makeTarget("avx2", triple, "x86-64-v3", "generic", recentX86Tuning),
          getBaselineTarget(triple)};
}

/// The variants of "portable" that only some models gain from.
std::vector<Target> getDotTargets(const Triple &triple, bool forBf16) {
  if (triple.getArch() == Triple::aarch64)
    return {makeTarget("i8mm", triple, "generic", "generic", "+fullfp16,+dotprod,+i8mm,+bf16"),
            makeTarget("dotprod", triple, "generic", "generic", "+fullfp16,+dotprod")};
  std::vector<Target> targets;
  auto add = [&](StringRef name, StringRef cpu, StringRef features) {
    if (triple.getArch() == Triple::x86_64)
      targets.push_back(
          makeTarget(name, triple, cpu, "generic", joinFeatures(features, recentX86Tuning)));
  };
  add("avx512vnni", "x86-64-v4", "+avx512vnni");
  add("avxvnni", "x86-64-v3", "+avxvnni");
  if (forBf16)
    add("avx512bf16", "x86-64-v4", "+avx512vnni,+avx512bf16");
  return targets;
}

llvm::Expected<Target> getNativeTarget(const Triple &triple) {
  Triple host(llvm::sys::getProcessTriple());
  if (host.getArch() != triple.getArch())
    return llvm::createStringError("the CPU \"native\" is this machine's " + host.getArchName() +
                                   ", but the target is " + triple.str() +
                                   "; use \"portable\" or name a CPU");
  // The name alone is not enough: hypervisors and cheaper models turn features off. Removals go
  // first, since they also remove whatever implies them.
  std::vector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(features, std::greater());

  StringRef name = llvm::sys::getHostCPUName();
  std::string cpu = name == "generic" ? getBaselineTarget(triple).cpu : name.str();
  return makeTarget(name == "generic" ? "native" : name, triple, cpu, name,
                    llvm::join(features, ","));
}

llvm::SmallVector<StringRef> getCpuNames(const Triple &triple) {
  llvm::SmallVector<StringRef> names;
  if (triple.isX86()) {
    llvm::X86::fillValidCPUArchList(names, /*Only64Bit=*/true);
    return names;
  }
  auto subtarget = getSubtarget(triple, "", "");
  for (const llvm::SubtargetSubTypeKV &cpu : subtarget->getAllProcessorDescriptions()) {
    // LLVM exits when a RISC-V CPU's word size is not the triple's.
    if (triple.isRISCV()) {
      const auto *wordSize =
          llvm::find_if(subtarget->getAllProcessorFeatures(), [&](auto &feature) {
            return StringRef(feature.Key) == (triple.isRISCV64() ? "64bit" : "32bit");
          });
      if (!cpu.Implies.getAsBitset().test(wordSize->Value))
        continue;
    }
    names.push_back(cpu.Key);
  }
  return names;
}

/// Toolchains call every Cortex-M arm-none-eabi, but to LLVM that means instructions that it lacks.
Triple withArchitectureOf(StringRef cpu, Triple triple) {
  if (llvm::ARM::ArchKind own = llvm::ARM::parseCPUArch(cpu); isArm32(triple) && isCortexM(own))
    triple.setArchName(("thumb" + llvm::ARM::getSubArch(own)).str());
  return triple;
}

llvm::Expected<Target> getNamedTarget(const Triple &triple, StringRef name) {
  // A portable variant can be had alone, under its own name or that of its CPU.
  // But only 64-bit systems agree on more for RISC-V than the base that its generic CPU stands for.
  bool isBase = triple.isRISCV32() || (triple.isRISCV() && triple.isOSUnknown());
  for (Target &target : getPortableTargets(triple))
    if (name == target.name || (name == target.cpu && !isBase))
      return target;
  for (Target &target : getDotTargets(triple, true))
    if (name == target.name)
      return target;

  llvm::SmallVector<StringRef> names = getCpuNames(triple);
  // Such as apple-m1 and grace, which LLVM's tables have under the names of their cores.
  if (StringRef core = llvm::AArch64::resolveCPUAlias(name);
      triple.isAArch64() && llvm::is_contained(names, core))
    return makeTarget(name, triple, core, core, "");
  if (llvm::is_contained(names, name))
    return makeTarget(name, withArchitectureOf(name, triple), name, name, "");

  std::string message = ("\"" + name + "\" is not a CPU of " + triple.str() + "; ").str();
  const auto *closest = llvm::min_element(names, [&](StringRef a, StringRef b) {
    return name.edit_distance_insensitive(a) < name.edit_distance_insensitive(b);
  });
  if (closest != names.end() && name.edit_distance_insensitive(*closest) <= 2)
    return llvm::createStringError(message + "did you mean \"" + *closest + "\"?");
  return llvm::createStringError(message + "use portable, native or one of " +
                                 llvm::join(names, ", "));
}

/// A CPU's name, and after it any number of "+FEATURE" and "+noFEATURE".
llvm::Expected<Target> getExtendedTarget(const Triple &triple, StringRef text) {
  auto [name, additions] = text.split('+');
  llvm::Expected<Target> target = getNamedTarget(triple, name);
  if (!target || name == text)
    return target;
  auto subtarget = getSubtarget(triple, "", "");
  auto isKnown = [&](StringRef feature) {
    return llvm::any_of(subtarget->getAllProcessorFeatures(),
                        [&](auto &known) { return feature == known.Key; });
  };
  std::string ownName = name.str();
  for (StringRef change : llvm::split(additions, '+')) {
    StringRef feature = change;
    bool isRemoved = !isKnown(feature) && feature.consume_front("no");
    // The features that choose a word size or a mode belong to the triple.
    if (!isKnown(feature) || feature.ends_with("bit") || feature.ends_with("-mode"))
      return llvm::createStringError("\"" + change + "\" is not a feature that a CPU of " +
                                     triple.str() +
                                     " can be given; `llc -mattr=help` lists LLVM's names");
    if (isRemoved && !getSubtarget(target->triple, target->cpu, target->features)
                          ->checkFeatures(("+" + feature).str()))
      continue;
    ownName += ("+" + change).str();
    target->features = joinFeatures(target->features, ((isRemoved ? "-" : "+") + feature).str());
  }
  return makeTarget(ownName, target->triple, target->cpu, target->tuneCpu, target->features);
}

/// A variant whose requirements include another's ranks above it. The name settles ties.
std::tuple<unsigned, unsigned, StringRef> getCapability(const Target &target) {
  unsigned bits = 0;
  for (uint32_t word : target.requiredFeatures)
    bits += std::popcount(word);
  return {target.vectorBytes, bits, target.name};
}

} // namespace

bool isFirmware(const Triple &triple) {
  return triple.isArch32Bit() && triple.isOSUnknown() && !triple.isWasm();
}

void addDotTargets(std::vector<Target> &targets, bool forBf16) {
  for (const Target &target : getDotTargets(targets.front().triple, forBf16))
    if (llvm::none_of(targets, [&](const Target &other) {
          return other.requiredFeatures == target.requiredFeatures;
        }))
      targets.emplace_back(target).isOptional = true;
  std::ranges::sort(targets, std::greater(), getCapability);
}

Target getBaselineTarget(const Triple &triple) {
  for (const Baseline &row : baselines)
    if (row.architecture == triple.getArch())
      return makeTarget("baseline", triple, row.cpu, triple.isX86() ? "generic" : row.cpu,
                        row.features);
  // To LLVM a plain "arm" is ARMv4, which has no floating-point unit.
  if (isArm32(triple) && triple.getSubArch() == Triple::NoSubArch && triple.isHardFloatABI())
    return makeTarget("baseline", triple, "", "",
                      triple.isOSUnknown() ? "+v7,+dsp" : "+v7,+dsp,+aclass,+vfp3d16");
  return makeTarget("baseline", triple, "", "", "");
}

llvm::Expected<std::vector<Target>> getTargets(StringRef tripleName,
                                               llvm::ArrayRef<std::string> cpus) {
  Triple triple(tripleName.empty() ? llvm::sys::getProcessTriple() : Triple::normalize(tripleName));
  if (llvm::Error error = findBackend(triple).takeError())
    return error;
  if (cpus.empty())
    return getPortableTargets(triple);

  std::vector<Target> targets;
  auto add = [&](const Target &target) {
    // The runtime could never pick the second of two variants with the same requirements.
    if (llvm::none_of(targets, [&](const Target &other) {
          return other.name == target.name || ((triple.isX86() || triple.isAArch64()) &&
                                               other.requiredFeatures == target.requiredFeatures);
        }))
      targets.push_back(target);
  };
  for (StringRef cpu : cpus) {
    if (cpu == "portable") {
      llvm::for_each(getPortableTargets(triple), add);
      continue;
    }
    llvm::Expected<Target> target =
        cpu == "native" ? getNativeTarget(triple) : getExtendedTarget(triple, cpu);
    if (!target)
      return target.takeError();
    add(*target);
  }

  if (llvm::Error error = checkFloatAbi(targets.front()))
    return error;
  if (targets.size() > 1 && triple.getArch() != Triple::x86_64 && !triple.isAArch64())
    return llvm::createStringError(
        "the runtime chooses among CPUs only on x86-64 and AArch64; name one for " + triple.str());
  std::ranges::sort(targets, std::greater(), getCapability);
  return targets;
}

} // namespace tenon
