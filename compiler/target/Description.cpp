// Puts CPUs, caches and GPUs into the attribute, and reads the variants back.
#include "compiler/target/Description.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/target/MicroKernels.h"
#include "tenon/device_abi.h"

namespace tenon {
namespace {

CachesAttr describeCaches(mlir::MLIRContext *context, const Target &cpu,
                          const TargetOptions &options) {
  auto get = [&](int64_t line, int64_t first, int64_t second, int64_t last, int64_t band) {
    return CachesAttr::get(context, line, first, second, last,
                           options.bandBytes ? options.bandBytes : band);
  };
  // A band must keep every processor busy, and only bounds the memory.
  if (options.device != Device::Cpu)
    return get(128, 0, 0, 0, 24 << 20);
  // Of microcontrollers, only the largest have a cache. A band is there to save RAM.
  if (isFirmware(cpu.triple)) {
    bool hasCache =
        llvm::is_contained({"cortex-m7", "cortex-m52", "cortex-m55", "cortex-m85"}, cpu.cpu);
    return get(32, hasCache ? 12 << 10 : 0, 0, 0, 32 << 10);
  }
  // What every current core's caches hold with room to spare.
  return get(64, 24 << 10, 192 << 10, 48 << 20, 1 << 20);
}

/// Tuned for a large GPU, since smaller ones lose little to plans that assume one. The limits are
/// those of every WebGPU device, and of every OpenCL device of the full profile.
GpuAttr describeGpu(mlir::MLIRContext *context, Device device) {
  // With two arguments each, these leave room for parameters in the 1024 bytes that OpenCL
  // promises.
  constexpr int64_t openClBindings = 32;
  bool isWebGpu = device == Device::WebGpu;
  return GpuAttr::get(
      context, /*processors=*/132, /*threads=*/1024, /*warp=*/32, /*registers=*/65536,
      /*shared_capacity=*/128 << 10, /*shared_limit=*/isWebGpu ? 16 << 10 : 32 << 10,
      isWebGpu ? TENON_WEBGPU_BINDINGS : openClBindings, /*binding_bytes=*/128 << 20);
}

CpuAttr describeCpu(mlir::MLIRContext *context, const Target &cpu) {
  return CpuAttr::get(
      context, cpu.name, cpu.cpu, cpu.tuneCpu, cpu.features, cpu.vectorBytes, cpu.vectorRegisters,
      cpu.integerVectorBytes, cpu.multipliers, cpu.hasFma, cpu.hasRounding, cpu.hasFastMaskedStores,
      cpu.hasHalfConversion, cpu.emulatesDots, cpu.isOptional,
      mlir::DenseI32ArrayAttr::get(context, llvm::to_vector_of<int32_t>(cpu.requiredFeatures)),
      listMicroKernels(context, cpu));
}

} // namespace

llvm::Expected<TargetAttr> describeTarget(mlir::MLIRContext *context,
                                          const TargetOptions &options) {
  llvm::Expected<std::vector<Target>> cpus = getTargets(options.triple, options.cpus);
  if (!cpus)
    return cpus.takeError();
  bool isGpu = options.device != Device::Cpu;
  if (isGpu && options.usesBf16)
    return makeError("--precision bf16 is for CPUs; leave it out, or --device");
  if (isGpu) {
    *cpus = {getBaselineTarget(cpus->front().triple)};
    cpus->front().name = stringifyDevice(options.device);
    cpus->front().requiredFeatures = {};
  } else if (options.cpus.empty() || llvm::is_contained(options.cpus, "portable")) {
    addDotTargets(*cpus, options.usesBf16);
  }
  SmallVector<mlir::Attribute> variants;
  for (Target &cpu : *cpus) {
    if (options.vectorBytes)
      cpu.vectorBytes = options.vectorBytes;
    cpu.emulatesDots = options.emulatesDots;
    if (cpu.emulatesDots)
      cpu.instructions.append({Instruction::Bf16Dots, cpu.triple.isX86()
                                                          ? Instruction::UnsignedDots
                                                          : Instruction::SignedDots});
    variants.push_back(describeCpu(context, cpu));
  }
  return TargetAttr::get(context, options.device, cpus->front().triple.str(),
                         describeCaches(context, cpus->front(), options),
                         mlir::ArrayAttr::get(context, variants),
                         isGpu ? describeGpu(context, options.device) : nullptr);
}

std::vector<Target> getVariants(TargetAttr target) {
  std::vector<Target> variants;
  for (CpuAttr cpu : target.getCpus()) {
    variants.push_back({.name = cpu.getName().str(),
                        .triple = llvm::Triple(target.getTriple()),
                        .cpu = cpu.getCpu().str(),
                        .tuneCpu = cpu.getTune().str(),
                        .features = cpu.getFeatures().str(),
                        .vectorBytes = unsigned(cpu.getVectorBytes()),
                        .vectorRegisters = unsigned(cpu.getVectorRegisters()),
                        .hasFma = cpu.getFma(),
                        .hasRounding = cpu.getRounding(),
                        .hasFastMaskedStores = cpu.getMaskedStores(),
                        .hasHalfConversion = cpu.getHalfConversion(),
                        .integerVectorBytes = unsigned(cpu.getIntegerVectorBytes()),
                        .emulatesDots = cpu.getEmulatesDots(),
                        .caches = target.getCaches()});
    llvm::copy(cpu.getCpuid().asArrayRef(), variants.back().requiredFeatures.begin());
    for (MicroKernelAttr kernel : cpu.getKernels().getAsRange<MicroKernelAttr>())
      if (!kernel.getFallback() && !variants.back().has(kernel.getInstruction()))
        variants.back().instructions.push_back(kernel.getInstruction());
    variants.back().isScalar = llvm::any_of(cpu.getKernels().getAsRange<MicroKernelAttr>(),
                                            std::mem_fn(&MicroKernelAttr::getStreams)) &&
                               !variants.back().has(Instruction::VectorSums);
  }
  return variants;
}

} // namespace tenon
