// The families of ONNX Runtime's own domain, com.microsoft, in the order of the manual.
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {

ArrayRef<const Family *> getMicrosoftFamilies() { return {}; }

} // namespace tenon::onnx
