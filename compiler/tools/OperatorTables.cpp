// tenon-operator-tables [tflite]: prints an importer's tables, which are the body of
// docs/operators.md or of docs/operators-tflite.md.
#include "compiler/import/onnx/Operators.h"
#include "compiler/import/tflite/Operators.h"

int main(int argc, char **argv) {
  if (argc > 1 && llvm::StringRef(argv[1]) == "tflite")
    tenon::tflite::printOperatorTables(llvm::outs());
  else
    tenon::onnx::printOperatorTables(llvm::outs());
}
