tenon_library(tenon_target SOURCES Target.cpp TargetFeatures.cpp TargetMachine.cpp)

tenon_library(tenon_scalar PCH lowering SOURCES
  ScalarFunctions.cpp
  math/ControlFlow.cpp
  math/Conversions.cpp
  math/Exponentials.cpp
  math/FixedPoint.cpp
  math/Floats.cpp
  math/Integers.cpp
  math/Lanes.cpp
  math/Logarithms.cpp
  math/Trigonometry.cpp
  LINK tenon_dialect tenon_target)

tenon_library(tenon_codegen PCH lowering LINK tenon_scalar SOURCES
  Kernels.cpp
  cpu/DotInstructions.cpp
  cpu/IndexedEmitter.cpp
  cpu/LoopBuilder.cpp
  cpu/LoopCost.cpp
  cpu/LoopKernel.cpp
  cpu/LoopSchedule.cpp
  cpu/Nest.cpp
  cpu/NodeEmitter.cpp
  cpu/Products.cpp
  cpu/ReduceEmitter.cpp
  cpu/ShortSumEmitter.cpp
  cpu/StoreEmitter.cpp
  cpu/TileGrid.cpp
  cpu/TiledKernel.cpp
  cpu/Tiling.cpp
  cpu/VectorMemory.cpp
  cpu/Vectorizer.cpp
  cpu/WeightPrefetcher.cpp
  cpu/WinogradKernel.cpp
  program/Lowering.cpp
  program/Program.cpp)

set(generated)
tenon_tablegen(generated gpu/ShaderOps.td gpu/ShaderDialect.h.inc -gen-dialect-decls)
tenon_tablegen(generated gpu/ShaderOps.td gpu/ShaderDialect.cpp.inc -gen-dialect-defs)
tenon_tablegen(generated gpu/ShaderOps.td gpu/ShaderOps.h.inc -gen-op-decls)
tenon_tablegen(generated gpu/ShaderOps.td gpu/ShaderOps.cpp.inc -gen-op-defs)
file(MAKE_DIRECTORY ${TENON_GENERATED_DIR}/compiler/codegen/gpu)

tenon_library(tenon_gpu PCH lowering LINK tenon_codegen SOURCES
  ${generated}
  gpu/Accesses.cpp
  gpu/Kernel.cpp
  gpu/Matrices.cpp
  gpu/Nests.cpp
  gpu/OpenCl.cpp
  gpu/Phases.cpp
  gpu/Printer.cpp
  gpu/Reductions.cpp
  gpu/Scatter.cpp
  gpu/Scope.cpp
  gpu/ShaderBuilder.cpp
  gpu/ShaderOps.cpp
  gpu/Shaders.cpp
  gpu/Tiles.cpp
  gpu/Tiling.cpp
  gpu/Wgsl.cpp
  gpu/WgslDoubles.cpp
  gpu/WgslLibrary.cpp
  gpu/WgslMemory.cpp)
