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
  cpu/Blocks.cpp
  cpu/Chains.cpp
  cpu/FilterKernel.cpp
  cpu/GroupEmitter.cpp
  cpu/IndexedEmitter.cpp
  cpu/LoopBuilder.cpp
  cpu/LoopCost.cpp
  cpu/LoopKernel.cpp
  cpu/LoopSchedule.cpp
  cpu/MicroKernels.cpp
  cpu/NeonBlocks.cpp
  cpu/NeonProducts.cpp
  cpu/Nest.cpp
  cpu/NodeEmitter.cpp
  cpu/PackedRows.cpp
  cpu/Procedure.cpp
  cpu/Ranking.cpp
  cpu/ReduceEmitter.cpp
  cpu/ScanKernel.cpp
  cpu/SlidingKernel.cpp
  cpu/Staging.cpp
  cpu/StoreEmitter.cpp
  cpu/StreamKernel.cpp
  cpu/StreamProducts.cpp
  cpu/SuppressionKernel.cpp
  cpu/TiledKernel.cpp
  cpu/VectorMemory.cpp
  cpu/Vectorizer.cpp
  cpu/WinogradKernel.cpp
  program/Lowering.cpp
  program/Printing.cpp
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
  gpu/Blocks.cpp
  gpu/Infinities.cpp
  gpu/Kernel.cpp
  gpu/Nests.cpp
  gpu/OpenCl.cpp
  gpu/Phases.cpp
  gpu/Printer.cpp
  gpu/Rows.cpp
  gpu/Scatter.cpp
  gpu/Scope.cpp
  gpu/ShaderBuilder.cpp
  gpu/ShaderOps.cpp
  gpu/Shaders.cpp
  gpu/Tiles.cpp
  gpu/Wgsl.cpp
  gpu/WgslDoubles.cpp
  gpu/WgslFloats.cpp
  gpu/WgslLibrary.cpp
  gpu/WgslMemory.cpp)

tenon_library(tenon_backend PCH lowering LINK tenon_target SOURCES
  llvm/Backend.cpp
  llvm/Stack.cpp
  llvm/Translation.cpp)

# Link this to include "schemas/module_generated.h".
set(generated)
tenon_flatbuffer(generated module --gen-object-api)
add_library(tenon_metadata INTERFACE ${generated})

set(generated)
tenon_tablegen(generated Passes.td Passes.h.inc -gen-pass-decls -name Codegen)
tenon_library(tenon_host PCH lowering LINK tenon_autodiff tenon_backend tenon_gpu tenon_metadata SOURCES
  ${generated}
  Passes.cpp
  host/Abi.cpp
  host/Calls.cpp
  host/Dispatches.cpp
  host/Externs.cpp
  host/HostBuilder.cpp
  host/Recording.cpp
  host/Steps.cpp
  model/Dims.cpp
  model/InPlace.cpp
  model/Interface.cpp
  model/Metadata.cpp
  model/Model.cpp
  model/Prepared.cpp
  model/Scaling.cpp
  model/WeightsFile.cpp
  model/Work.cpp)
set_source_files_properties(model/Metadata.cpp PROPERTIES
  COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")
