// The generated parts of the shader dialect.
#include "compiler/codegen/gpu/ShaderOps.h"

#include "compiler/codegen/gpu/ShaderDialect.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/codegen/gpu/ShaderOps.cpp.inc"

void tenon::gpu::ShaderDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "compiler/codegen/gpu/ShaderOps.cpp.inc"
      >();
}
