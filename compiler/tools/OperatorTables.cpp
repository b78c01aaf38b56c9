// tenon-operator-tables: prints the importers' tables, which are the body of docs/operators.md.
#include "compiler/import/onnx/Operators.h"

int main() { tenon::onnx::printOperatorTables(llvm::outs()); }
