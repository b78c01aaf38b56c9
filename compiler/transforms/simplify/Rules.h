// The simplifier's rewrite rules. A rule is a function that, given an op, either builds and returns
// a value to replace it, or builds nothing and returns null.
#pragma once

#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/Sensitivity.h"

namespace tenon::simplify {

/// Rules are tried in the order in which they were added.
class Rules {
public:
  using Rule = std::function<Value(Operation *, GraphBuilder &)>;

  void add(Rule rule) { rules.push_back(std::move(rule)); }
  template <typename... Ops>
  void add(Value (*...typed)(Ops, GraphBuilder &)) {
    (add(Rule([typed](Operation *op, GraphBuilder &graph) -> Value {
       if constexpr (std::is_pointer_v<Ops>)
         return typed(op, graph);
       else
         return isa<Ops>(op) ? typed(cast<Ops>(op), graph) : Value();
     })),
     ...);
  }

  /// Rewrites until no rule applies, then merges equal ops.
  void apply(FuncOp function, mlir::RewriterBase::Listener *listener = nullptr) const;

private:
  std::vector<Rule> rules;
};

// Rules that keep every bit of every result, but for the rounding of pow and of folded constants.
void addEmptyTensorRules(Rules &rules);
void addBroadcastRules(Rules &rules);
void addConstantFolding(Rules &rules);
void addAlgebraRules(Rules &rules);
void addJoinRules(Rules &rules);
void addGatherRules(Rules &rules);

/// Softmax and normalize, from their decompositions.
void addRecoveryRules(Rules &rules);

// Rules that prepare for fusion. They would hide decompositions from recovery, so they come last.
void addScalingRules(Rules &rules, Sensitivity &sensitivity);
void addEpilogueRules(Rules &rules);

/// Replaces arithmetic on shapes by constants and tenon.dims.
void foldShapeArithmetic(FuncOp function);

/// Does for a wide concat with many slices, in one go, what the join rules leave undone there.
void narrowCrowdedConcats(FuncOp function);

/// Simplifies ifs and loops, and tells whether that changed anything.
bool simplifyControlFlow(FuncOp function);

inline Expr withCounterRanges(const Expr &expr, Operation *op) {
  return tenon::withCounterRanges(expr, op->getBlock());
}
/// An expression with a counter may be the start of a slice, but not an extent or a requirement.
inline bool dependsOnIteration(const Expr &expr, Operation *op) {
  return withCounterRanges(expr, op) != expr;
}

//===--- Matching ---===//

inline bool isConstantView(Value value) { return !!getViewedConstant(value); }
inline bool isContraction(Value value) {
  return llvm::isa_and_present<Product>(value.getDefiningOp());
}

/// The size of a value of static shape; nothing for another.
inline std::optional<int64_t> countElements(Value value) {
  return getStaticShape(shapeOf(value)) ? typeOf(value).getElementCount().getConstant()
                                        : std::nullopt;
}

/// The function of `map`, applied to other inputs of one shape.
inline Value remap(GraphBuilder &graph, MapOp map, ValueRange inputs) {
  return cloneWith(graph.getOpBuilder(), map, inputs, shapeOf(inputs[0]))->getResult(0);
}

} // namespace tenon::simplify
