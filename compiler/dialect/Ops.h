// The tenon dialect: its tensor type, attributes and graph ops.
#pragma once

#include "compiler/dialect/Expr.h"
#include "compiler/dialect/Functions.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace tenon {
using llvm::ArrayRef;
using llvm::cast;
using llvm::dyn_cast;
using llvm::failed;
using llvm::failure;
using llvm::FailureOr;
using llvm::isa;
using llvm::LogicalResult;
using llvm::SmallVector;
using llvm::StringRef;
using llvm::succeeded;
using llvm::success;
using llvm::Twine;
using mlir::Location;
using mlir::ModuleOp;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;
using mlir::func::FuncOp;

inline llvm::hash_code hash_value(const Shape &shape) { // NOLINT(readability-identifier-naming)
  return llvm::hash_combine_range(shape);
}

class GraphBuilder;

/// Element `index` of a tensor.
struct Element {
  Value tensor;
  Shape index;
};
} // namespace tenon

#include "compiler/dialect/Enums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/dialect/Types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/dialect/Attributes.h.inc"

#include "compiler/dialect/Dialect.h.inc"

#include "compiler/dialect/Interfaces.h.inc"
#define GET_OP_CLASSES
#include "compiler/dialect/Ops.h.inc"

namespace tenon {

// The attributes that Dialect.td declares.
constexpr llvm::StringLiteral targetAttribute = TenonDialect::TargetAttrHelper::getNameStr(),
                              stageAttribute = TenonDialect::StageAttrHelper::getNameStr(),
                              typicalAttribute = TenonDialect::TypicalAttrHelper::getNameStr(),
                              dataFilesAttribute = TenonDialect::DataFilesAttrHelper::getNameStr(),
                              tiesAttribute = TenonDialect::TiesAttrHelper::getNameStr(),
                              untrainableAttribute =
                                  TenonDialect::UntrainableAttrHelper::getNameStr(),
                              stateDictAttribute = TenonDialect::StateDictAttrHelper::getNameStr(),
                              roleAttribute = TenonDialect::RoleAttrHelper::getNameStr(),
                              gradientAttribute = TenonDialect::GradientAttrHelper::getNameStr(),
                              extentsAttribute = TenonDialect::ExtentsAttrHelper::getNameStr(),
                              limitsAttribute = TenonDialect::LimitsAttrHelper::getNameStr(),
                              elementwiseAttribute =
                                  TenonDialect::ElementwiseAttrHelper::getNameStr(),
                              shaderAttribute = TenonDialect::ShaderAttrHelper::getNameStr(),
                              nameAttribute = TenonDialect::NameAttrHelper::getNameStr(),
                              portAttribute = TenonDialect::PortAttrHelper::getNameStr(),
                              stateAttribute = TenonDialect::StateAttrHelper::getNameStr(),
                              savedAttribute = TenonDialect::SavedAttrHelper::getNameStr(),
                              initialAttribute = TenonDialect::InitialAttrHelper::getNameStr(),
                              labelsAttribute = TenonDialect::LabelsAttrHelper::getNameStr(),
                              stridesAttribute = TenonDialect::StridesAttrHelper::getNameStr();

/// The name of a port, or else one like "input_0" or "output_0".
std::string getArgumentName(FuncOp function, unsigned position);
std::string getResultName(FuncOp function, unsigned position);

inline TensorType typeOf(Value value) { return cast<TensorType>(value.getType()); }
inline ShapeRef shapeOf(Value value) { return typeOf(value).getShape(); }
inline int64_t rankOf(Value value) { return typeOf(value).getRank(); }
inline ElementType elementTypeOf(Value value) { return typeOf(value).getElementType(); }
inline Expr elementCountOf(Value value) { return typeOf(value).getElementCount(); }
inline Expr byteCountOf(Value value) { return typeOf(value).getByteCount(); }

/// The message of a tenon.require, with `values` in place of "{0}" to "{3}".
std::string fillInValues(StringRef message, ShapeRef values);

/// The location of the ops that one node of a model became.
Location getNodeLocation(mlir::MLIRContext *context, StringRef name, StringRef kind);
/// The name and the kind of that node, or nothing for another kind of location.
StringRef getNodeName(Location location);
StringRef getNodeKind(Location location);
/// `node "cat_3" (Concat)`, or nothing for another kind of location.
std::string describeNode(Location location);
/// `message` behind that and a colon.
std::string blameNode(Location location, const Twine &message);

/// For --remarks: says why an optimization did not apply to `op`.
void remark(Operation *op, const Twine &reason);

} // namespace tenon
