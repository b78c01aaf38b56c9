// Follows the parameters through the launches of a function's own block.
#include "compiler/codegen/model/Prepared.h"

#include "compiler/codegen/model/Model.h"
#include "compiler/dialect/Extern.h"
#include "compiler/transforms/memory/Arena.h"

namespace tenon {
namespace {

/// Panels are padded, so a result may outgrow its parameters. One that is far larger is made of
/// frozen weights, as where an adapter is merged into 4-bit ones, and must not be kept.
constexpr int64_t maxGrowth = 2, allowedPadding = 4096;

/// Whether `op` and those inside it do the same for all dimensions, given the values of
/// `parameters`.
bool isStatic(Operation *op, mlir::DictionaryAttr parameters = nullptr) {
  auto check = [&](ShapeRef exprs) {
    bool isKnown = llvm::all_of(exprs, [&](const Expr &expr) {
      return expr.isConstant() || (parameters && parameters.contains(expr.getSymbol()));
    });
    return isKnown ? mlir::WalkResult::advance() : mlir::WalkResult::interrupt();
  };
  mlir::AttrTypeWalker walker;
  walker.addWalk([&](TensorType type) { return check(type.getShape()); });
  walker.addWalk([&](ExprsAttr exprs) { return check(exprs.getValue()); });
  return !op->walk([&](Operation *inner) {
              for (mlir::Type type : inner->getResultTypes())
                if (walker.walk(type).wasInterrupted())
                  return mlir::WalkResult::interrupt();
              return walker.walk(inner->getAttrDictionary());
            }).wasInterrupted();
}

class Finder {
public:
  Finder(const Model &model, FuncOp function, ValueRange parameters)
      : model(model), function(function) {
    for (Value parameter : parameters)
      sourceBytes[parameter] = byteCountOf(parameter).getConstantTerm();
  }

  Prepared run() {
    for (LaunchOp launch : function.getOps<LaunchOp>())
      if (followsFromParameters(launch))
        prepared.launches.insert(launch);
    while (!workList.empty() || findUnsound())
      drop(workList.pop_back_val());
    for (LaunchOp launch : function.getOps<LaunchOp>())
      for (Value buffer : prepared.launches.contains(launch) ? getWrites(launch) : ValueRange())
        if (llvm::any_of(buffer.getUsers(), [&](Operation *user) { return isOtherStep(user); }) &&
            prepared.offsets.try_emplace(buffer, prepared.size).second)
          prepared.size += getAllocatedSize(typeOf(buffer), function).getConstantTerm();
    return prepared.size ? std::move(prepared) : Prepared();
  }

private:
  ValueRange getReads(LaunchOp launch) const {
    return launch.getBuffers().take_front(model.getKernel(launch).getNumArguments());
  }
  ValueRange getWrites(LaunchOp launch) const {
    return launch.getBuffers().drop_front(model.getKernel(launch).getNumArguments());
  }

  /// A buffer also uses those that it rests on.
  bool isOtherStep(Operation *user) const {
    return !isa<BufferOp>(user) && !prepared.launches.contains(user);
  }

  /// As far as what it reads has been written yet.
  bool followsFromParameters(LaunchOp launch) {
    int64_t bytes = 0;
    for (Value buffer : getReads(launch)) {
      if (!sourceBytes.contains(buffer) && !buffer.getDefiningOp<ConstantOp>())
        return false;
      bytes += sourceBytes.lookup(buffer);
    }
    FuncOp kernel = model.getKernel(launch);
    if (bytes == 0 || findExtern(kernel) || !isStatic(launch) ||
        !isStatic(kernel, launch.getParametersAttr()))
      return false;
    for (Value buffer : getWrites(launch)) {
      if (!buffer.getDefiningOp<BufferOp>() || !byteCountOf(buffer).isConstant() ||
          llvm::any_of(buffer.getUsers(), llvm::IsaPred<mlir::func::ReturnOp>))
        return false;
    }
    for (Value buffer : getWrites(launch))
      sourceBytes[buffer] = std::min(sourceBytes[buffer] + bytes, maxTensorBytes);
    return true;
  }

  /// A buffer can be kept if only prepared launches write it, and before any other step reads it.
  bool isSound(Value buffer, LaunchOp writer) const {
    return byteCountOf(buffer).getConstantTerm() <=
               maxGrowth * sourceBytes.lookup(buffer) + allowedPadding &&
           llvm::all_of(buffer.getUsers(), [&](Operation *user) {
             auto launch = dyn_cast<LaunchOp>(user);
             return !isOtherStep(user) ||
                    (launch && !llvm::is_contained(getWrites(launch), buffer) &&
                     writer->isBeforeInBlock(
                         function->getRegion(0).front().findAncestorOpInBlock(*user)));
           });
  }

  bool findUnsound() {
    for (LaunchOp launch : function.getOps<LaunchOp>())
      if (prepared.launches.contains(launch) &&
          !llvm::all_of(getWrites(launch), [&](Value buffer) { return isSound(buffer, launch); }))
        workList.push_back(launch);
    return !workList.empty();
  }

  /// What it writes is then no longer known to be fixed, and neither is what follows from that.
  void drop(LaunchOp launch) {
    if (!prepared.launches.erase(launch))
      return;
    for (Value buffer : getWrites(launch))
      for (Operation *user : buffer.getUsers())
        if (prepared.launches.contains(user))
          workList.push_back(cast<LaunchOp>(user));
  }

  const Model &model;
  FuncOp function;
  Prepared prepared;
  /// For each parameter and each buffer that follows from some, the bytes of those.
  llvm::DenseMap<Value, int64_t> sourceBytes;
  SmallVector<LaunchOp> workList;
};

} // namespace

Prepared findPrepared(const Model &model, FuncOp function, ValueRange parameters) {
  return Finder(model, function, parameters).run();
}

} // namespace tenon
