set(generated)
tenon_tablegen(generated Passes.td Passes.h.inc -gen-pass-decls -name Tenon)

tenon_library(tenon_transforms LINK tenon_dialect SOURCES
  ${generated})
