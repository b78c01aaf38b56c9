// tenon-operator-tables [tflite|pytorch]: prints an importer's tables, which are the body of
// docs/operators.md, operators-tflite.md or operators-pytorch.md.
#include "compiler/import/onnx/Operators.h"
#include "compiler/import/tflite/Operators.h"
#include "compiler/import/torch/Operators.h"

int main(int argc, char **argv) {
  if (argc > 1 && llvm::StringRef(argv[1]) == "tflite")
    tenon::tflite::printOperatorTables(llvm::outs());
  else if (argc > 1 && llvm::StringRef(argv[1]) == "pytorch")
    tenon::torch::printOperatorTables(llvm::outs());
  else
    tenon::onnx::printOperatorTables(llvm::outs());
}
