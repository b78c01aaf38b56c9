tenon_unit_test(tenon_autodiff_test PCH core LINK tenon_autodiff SOURCES
  ControlFlowTest.cpp
  GradientGraph.cpp
  MachineryTest.cpp
  RulesTest.cpp
  WindowsTest.cpp)
