set(generated)
tenon_tablegen(generated Dialect.td Dialect.h.inc -gen-dialect-decls)
tenon_tablegen(generated Dialect.td Dialect.cpp.inc -gen-dialect-defs)
tenon_tablegen(generated Dialect.td Types.h.inc -gen-typedef-decls)
tenon_tablegen(generated Dialect.td Types.cpp.inc -gen-typedef-defs)
tenon_tablegen(generated Attributes.td Attributes.h.inc -gen-attrdef-decls)
tenon_tablegen(generated Attributes.td Attributes.cpp.inc -gen-attrdef-defs)
tenon_tablegen(generated Attributes.td Enums.h.inc -gen-enum-decls)
tenon_tablegen(generated Attributes.td Enums.cpp.inc -gen-enum-defs)
tenon_tablegen(generated Interfaces.td Interfaces.h.inc -gen-op-interface-decls)
tenon_tablegen(generated Interfaces.td Interfaces.cpp.inc -gen-op-interface-defs)
tenon_tablegen(generated Ops.td Ops.h.inc -gen-op-decls)
tenon_tablegen(generated Ops.td Ops.cpp.inc -gen-op-defs)
tenon_tablegen(generated ScheduleOps.td ScheduleOps.h.inc -gen-op-decls)
tenon_tablegen(generated ScheduleOps.td ScheduleOps.cpp.inc -gen-op-defs)
add_custom_target(tenon_dialect_headers DEPENDS ${generated})

tenon_library(tenon_dialect SOURCES
  Algorithms.cpp
  Annotations.cpp
  Attention.cpp
  Attributes.cpp
  BackwardWindows.cpp
  BranchExtents.cpp
  Compounds.cpp
  Constants.cpp
  Contract.cpp
  Dialect.cpp
  ElementType.cpp
  Estimator.cpp
  Expr.cpp
  ExprBounds.cpp
  Extern.cpp
  Folders.cpp
  Functions.cpp
  GraphBuilder.cpp
  GraphBuilderAggregates.cpp
  GraphBuilderControlFlow.cpp
  HostTensor.cpp
  IndexMaps.cpp
  LowerBounds.cpp
  NamedExtents.cpp
  Names.cpp
  Ops.cpp
  Reducing.cpp
  ScheduleOps.cpp
  Seams.cpp
  ShapeRules.cpp
  Sizes.cpp
  Storage.cpp
  Streams.cpp
  WinogradMatrices.cpp)
