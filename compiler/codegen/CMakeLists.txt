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
  cpu/NodeEmitter.cpp
  cpu/Products.cpp
  cpu/ReduceEmitter.cpp
  cpu/ShortSumEmitter.cpp
  cpu/StoreEmitter.cpp
  cpu/TiledKernel.cpp
  cpu/Tiling.cpp
  cpu/VectorMemory.cpp
  cpu/WinogradKernel.cpp
  program/Lowering.cpp
  program/Program.cpp)
