// The families of the domain ai.onnx.ml, in the order of the manual.
#include "compiler/import/onnx/ml/Families.h"

namespace tenon::onnx {

ArrayRef<const Family *> getMlFamilies() {
  static const Family *const families[] = {&treeFamily, &linearFamily, &supportVectorFamily,
                                           &preprocessingFamily, &encoderFamily};
  return families;
}

} // namespace tenon::onnx
