// What passes ask of an op, so that they need not know which it is.
#ifndef TENON_INTERFACES_TD
#define TENON_INTERFACES_TD

include "mlir/IR/OpBase.td"

class Tenon_Interface<string name> : OpInterface<name> { let cppNamespace = "::tenon"; }

def Tenon_View : Tenon_Interface<"View"> {
  let description = [{ An op that only re-addresses its one operand: an index map. }];
  let methods = [InterfaceMethod<"The coordinates in the operand of the result's element `index`.",
                                 "::tenon::Shape", "getSourceIndex", (ins "::tenon::ShapeRef":$index)>];
}

def Tenon_Reducing : Tenon_Interface<"Reducing"> {
  let description = [{
    An op that combines many elements into each result, as loops over index maps. Fusion, the cost
    models and every emitter work from this one description.
  }];
  let methods = [
    InterfaceMethod<"The extents of the loops that it runs for one result.",
                    "::tenon::Shape", "getStepExtents">,
    InterfaceMethod<"The element of each operand that `step` of those loops reads for result `index`.",
                    "::llvm::SmallVector<::tenon::Element, 2>", "getTerms",
                    (ins "::tenon::ShapeRef":$index, "::tenon::ShapeRef":$step)>,
    InterfaceMethod<"What it combines the products of its terms with, unless it is a normalization.",
                    "::tenon::Function", "getCombiner", (ins), "", "return ::tenon::Function::Add;">];
}

def Tenon_Normalization : Tenon_Interface<"Normalization"> {
  let description = [{ A reducing op that keeps its input's shape. }];
}

def Tenon_Product : Tenon_Interface<"Product"> {
  let description = [{ A reducing op that sums products of its first two operands. }];
  let methods = [InterfaceMethod<"The number of groups among the columns, the result's last axis.",
                                 "int64_t", "getGroupCount", (ins), "", "return 1;">];
}

def Tenon_Tiled : Tenon_Interface<"Tiled"> {
  let description = [{
    An op that anchors a kernel with an emitter of its own. It finds its operands by their addresses,
    and takes the maps after it as an epilogue.
  }];
  let methods = [InterfaceMethod<"How its result is stored; null for row-major.",
                                 "::tenon::StorageAttr", "getStorageAttr", (ins), "", "return {};">];
}

def Tenon_Composite : Tenon_Interface<"Composite"> {
  let description = [{
    An op that other ops define. That gives it its result in the evaluator, its gradient and its
    code, unless a rule or a pass knows better.
  }];
  let methods = [InterfaceMethod<"Builds its result from `operands`, which stand for its own.",
                                 "::mlir::Value", "decompose",
                                 (ins "::tenon::GraphBuilder &":$graph, "::mlir::ValueRange":$operands)>];
}

def Tenon_Algorithm : Tenon_Interface<"Algorithm"> {
  let description = [{
    A composite whose decomposition does more work than the job needs. A CPU has a kernel for it,
    which takes dense operands and fuses with nothing.
  }];
  let methods = [InterfaceMethod<"The memory that its kernel needs beside its operands and result.",
                                 "::tenon::Expr", "getScratchBytes">];
}

#endif
