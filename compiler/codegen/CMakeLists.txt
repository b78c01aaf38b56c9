tenon_library(tenon_target SOURCES Target.cpp TargetFeatures.cpp TargetMachine.cpp)

tenon_library(tenon_scalar PCH lowering SOURCES
  ScalarFunctions.cpp
  math/ControlFlow.cpp
  math/Conversions.cpp
  math/Exponentials.cpp
  math/Floats.cpp
  math/Integers.cpp
  math/Lanes.cpp
  math/Logarithms.cpp
  math/Trigonometry.cpp
  LINK tenon_dialect tenon_target)
