// The families of the domain ai.onnx.ml, in the order of the manual.
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {

ArrayRef<const Family *> getMlFamilies() { return {}; }

} // namespace tenon::onnx
