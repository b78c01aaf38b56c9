// The tenon dialect, its tensor type, and the attributes that it puts on modules and functions.
#ifndef TENON_DIALECT_TD
#define TENON_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Tenon_Dialect : Dialect {
  let name = "tenon";
  let cppNamespace = "::tenon";
  let summary = "A small closed set of tensor ops with symbolic shapes";
  let description = [{
    A model is a module with one public `func.func @main`. Its arguments and results carry their
    names in `tenon.name`. Each extent of an argument is a number or a plain symbol, and every other
    extent is an expression over those symbols and the sizes that `tenon.size` defines. Nothing
    converts or broadcasts implicitly.
  }];
  let dependentDialects = ["::mlir::func::FuncDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;

  // Each is written with "tenon." in front. Annotations.cpp verifies them, and refuses any other.
  let discardableAttrs = (ins
    // On the module: what it is compiled for, the last stage that it has been through, the usual
    // value of each symbol, and the files beside the model that its weights came from. `ties` gives,
    // for each further name that the model has for a weight or a state, its first; an importer that
    // knows all names ties the first ones to themselves. `untrainable` gives, for each input or weight
    // whose gradient the model's exporter has spoilt, the cause. `state_dict` is that of
    // schemas/module.fbs, for checkpoints; it is no blob, as it outlasts those.
    "::tenon::TargetAttr":$target,
    "::tenon::StageAttr":$stage,
    "::mlir::DictionaryAttr":$typical,
    "::mlir::ArrayAttr":$data_files,
    "::mlir::DictionaryAttr":$ties,
    "::mlir::DictionaryAttr":$untrainable,
    "::mlir::DenseI8ArrayAttr":$state_dict,
    // On a public function. One without a role is the model. `limits` has the dimensions that grow
    // with its state, which count as sizes that have their values from the start. An `elementwise`
    // model may be computed in place. `extents` gives names to long formulas; see NamedExtents.h.
    "::tenon::RoleAttr":$role,
    "::tenon::GradientAttr":$gradient,
    "::mlir::DictionaryAttr":$limits,
    "::mlir::ArrayAttr":$extents,
    "::mlir::UnitAttr":$elementwise,
    // On a function of the module @shaders.
    "::tenon::ShaderAttr":$shader,
    // On an argument or a result. `state` is the argument whose next value a result is; both are laid
    // out with the strides of the argument's largest shape. `saved` values go from the forward pass
    // to the backward one, last and in one order. `initial` is a parameter's value in the model, or
    // the first value of a state. `labels` are the strings that a result's integers index, or the
    // names of its columns. `strides` lay out a slot of a kernel.
    "::mlir::StringAttr":$name,
    "::tenon::PortAttr":$port,
    "::mlir::IntegerAttr":$state,
    "::mlir::UnitAttr":$saved,
    "::mlir::ElementsAttr":$initial,
    "::mlir::ArrayAttr":$labels,
    "::tenon::ExprsAttr":$strides);
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;

  let extraClassDeclaration = [{
    /// Whether passes say why they leave something undone; see `remark`.
    bool givesRemarks = false;
  }];
}

def Tenon_Tensor : TypeDef<Tenon_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "tensor with a static rank and symbolic extents";
  let description = [{ `!tenon.tensor<f32[batch, past + seq, 64]>` }];
  let parameters = (ins "::tenon::ElementType":$elementType,
                        TypeParameter<"::tenon::Shape", "", "::tenon::ShapeRef">:$shape);
  let skipDefaultBuilders = 1;
  let builders = [TypeBuilder<(ins "::tenon::ElementType":$elementType, "::tenon::ShapeRef":$shape),
                              [{ return $_get($_ctxt, elementType, Shape(shape)); }]>];
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    int64_t getRank() const { return int64_t(getShape().size()); }
    Expr getElementCount() const { return product(getShape()); }
    Expr getByteCount() const { return getElementCount() * getByteSize(getElementType()); }
    TensorType withShape(ShapeRef shape) const {
      return get(getContext(), getElementType(), shape);
    }
    TensorType withElementType(ElementType type) const {
      return get(getContext(), type, getShape());
    }
    /// "f32[batch, 384]"
    std::string str() const;
  }];
}

def Tenon_Exprs : AttrDef<Tenon_Dialect, "Exprs"> {
  let mnemonic = "exprs";
  let summary = "list of integer expressions";
  let description = [{ `[2*seq - 1, min(seq, 512), floordiv(width, 2)]` }];
  let parameters = (ins AttrParameter<"::tenon::Shape", "", "::tenon::ShapeRef">:$value);
  let skipDefaultBuilders = 1;
  let builders = [AttrBuilder<(ins "::tenon::ShapeRef":$value),
                              [{ return $_get($_ctxt, Shape(value)); }]>];
  let hasCustomAssemblyFormat = 1;
  let returnType = "::tenon::ShapeRef";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::tenon::ExprsAttr::get($_builder.getContext(), $0)";
}

def Tenon_Function : AttrDef<Tenon_Dialect, "Function"> {
  let mnemonic = "function";
  let summary = "a row of Functions.def";
  let parameters = (ins "::tenon::Function":$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::tenon::Function";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::tenon::FunctionAttr::get($_builder.getContext(), $0)";
}

#endif
