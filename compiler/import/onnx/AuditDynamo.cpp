// Holds what each group of nodes reads and does against the ATen call that it came from:
//
//   LayerNormalization(x, "a.weight")    from    layer_norm(%x, [8], %p_b_weight)
//
// shows that b.weight has been merged with a.weight.
#include "compiler/import/onnx/ExportAudits.h"
#include "compiler/import/onnx/TorchMetadata.h"

namespace tenon::onnx {
namespace {

using Vertex = DataFlow::Vertex;

/// The nodes of one call.
struct Step {
  TorchCall call;
  SmallVector<const Vertex *, 1> vertices;
  bool isLive = false, hasSubgraphs = false;
  /// What they take from elsewhere, and how often, but not as a batch norm's statistics.
  llvm::SmallMapVector<StringRef, int, 4> reads;
  /// The reads that the call does not name, but for the exporter's own constants.
  SmallVector<StringRef> strangers;
  /// The call's operands that are not read.
  SmallVector<StringRef> missing;

  /// A prefix of an operator's name will do.
  bool has(StringRef type) const {
    return llvm::any_of(vertices, [&](const Vertex *vertex) {
      return StringRef(vertex->node->op_type()).starts_with(type);
    });
  }
  std::string describe() const { return "node \"" + vertices.back()->node->name() + "\""; }
};

/// These take at most the shape and the type of a tensor.
bool isSource(StringRef op) {
  return op.ends_with("_like") || op.starts_with("new_") || op.starts_with("sym_") ||
         llvm::is_contained({"arange", "empty", "eye", "full", "lift_fresh_copy", "linspace",
                             "ones", "scalar_tensor", "scalar_tensor_default", "zeros"},
                            op);
}

/// The exporter's name for a value within one call.
bool isInternal(StringRef name) { return getStem(name) == "val"; }

bool isSet(StringRef argument) {
  return !llvm::is_contained({"", "None", "False", "0", "0.0"}, argument);
}

bool isIndex(StringRef argument) { return !llvm::is_contained({"", "None", "-1"}, argument); }

bool draws(const Step &step) {
  // Without its third input, Dropout does nothing.
  return step.has("Random") || step.has("Bernoulli") ||
         llvm::any_of(step.vertices, [](const Vertex *vertex) {
           return vertex->node->op_type() == "Dropout" && vertex->node->input_size() == 3;
         });
}

bool measuresBatch(const Step &step) {
  return step.has("Reduce") || step.has("InstanceNormalization") ||
         llvm::any_of(step.vertices, [](const Vertex *vertex) {
           return llvm::any_of(vertex->node->attribute(), [](const AttributeProto &attribute) {
             return attribute.name() == "training_mode" && attribute.i();
           });
         });
}

/// Something that a call does in PyTorch, and its nodes may not.
struct Behaviour {
  StringRef name;
  /// If not, it changes only the gradients of the call's operands.
  bool changesValues;
  bool (*isLost)(const TorchCall &call, const Step &step);
};

constexpr Behaviour behaviours[] = {
    {"the batch statistics of a batch norm in training", true,
     [](const TorchCall &call, const Step &step) {
       return call.op.contains("batch_norm") && !measuresBatch(step) &&
              (call.op.contains("with_update") || call.getArgument(5, "training") == "True");
     }},
    {"its dropout", true,
     [](const TorchCall &call, const Step &step) {
       if (call.op.ends_with("dropout"))
         return isSet(call.getArgument(1, "p")) && call.getArgument(2, "train") != "False" &&
                !draws(step);
       if (llvm::is_contained({"gru", "lstm", "rnn_relu", "rnn_tanh"}, call.op))
         return call.getArgument(4, "num_layers") != "1" && isSet(call.getArgument(5, "dropout")) &&
                call.getArgument(6, "train") == "True" && !draws(step);
       size_t position = call.op.contains("flash") ? 3 : call.op.contains("efficient") ? 5 : 4;
       return call.op.contains("scaled_dot_product") &&
              isSet(call.getArgument(position, "dropout_p")) && !draws(step);
     }},
    {"its label smoothing", true,
     [](const TorchCall &call, const Step &step) {
       return call.op == "cross_entropy_loss" && isSet(call.getArgument(5, "label_smoothing")) &&
              !step.has("LogSoftmax");
     }},
    {"its padding_idx", false,
     [](const TorchCall &call, const Step &) {
       // The padding of a bag is left out of its sum, and so gets no gradient in ONNX either.
       return call.op == "embedding" && isIndex(call.getArgument(2, "padding_idx"));
     }},
    {"its scale_grad_by_freq", false,
     [](const TorchCall &call, const Step &) {
       return (call.op == "embedding" || call.op.ends_with("embedding_bag")) &&
              isSet(call.getArgument(3, "scale_grad_by_freq"));
     }},
    {"the straight-through gradient of fake quantization", false,
     [](const TorchCall &call, const Step &) { return call.op.contains("fake_quant"); }},
    {"a detach()", false,
     [](const TorchCall &call, const Step &) { return getStem(call.op) == "detach"; }},
};

class Audit {
public:
  Audit(const GraphProto &graph, const DataFlow &flow, ExportFindings &findings)
      : graph(graph), flow(flow), findings(findings), signature(graph) {
    for (const auto &[name, stored] : signature.stored) {
      callNames[stored.target] = name;
      if (stored.isParameter)
        parameters.insert(stored.target);
      if (stored.isInStateDict)
        findings.stateDict.push_back(stored.target);
    }
    for (const auto *ports : {&graph.input(), &graph.output()})
      for (const ValueInfoProto &port : *ports)
        callNames.try_emplace(port.name(), getOriginalName(port));
    for (const ValueInfoProto &value : graph.value_info())
      if (!callNames.contains(value.name()) && !flow.getProducer(value.name()))
        if (SmallVector<StringRef> sources = getFoldedSources(value); !sources.empty())
          foldedSources[value.name()] = std::move(sources);
    groupSteps();
  }

  void run() {
    findFolded();
    for (const Step &step : steps)
      if (step.isLive)
        checkStored(step);
    findErased();
    findConstants();

    flow.walkBack(flow.getOutputs(), withGradient);
    for (bool changesValues : {true, false})
      for (const Step &step : steps)
        for (const Behaviour &behaviour : behaviours)
          if (step.isLive && behaviour.changesValues == changesValues &&
              behaviour.isLost(step.call, step))
            lose(step, behaviour);
    findDetached();
    findMutated();
  }

private:
  void groupSteps() {
    // Names repeat in subgraphs, and the nodes of one call may have subgraphs too.
    llvm::DenseMap<StringRef, size_t> numbers;
    for (const Vertex &vertex : flow.getVertices()) {
      std::optional<TorchCall> call = TorchCall::of(*vertex.node);
      if (!call)
        continue;
      auto [number, isNew] = numbers.try_emplace(call->text, steps.size());
      if (isNew)
        steps.push_back({std::move(*call)});
      stepNumbers[&vertex] = number->second;
      Step &step = steps[number->second];
      step.vertices.push_back(&vertex);
      step.isLive |= vertex.isLive;
      step.hasSubgraphs |=
          llvm::any_of(vertex.node->attribute(), std::mem_fn(&AttributeProto::has_g));
    }
    for (Step &step : steps)
      matchOperands(step);
  }

  const Step *getStep(const Vertex *vertex) const {
    auto found = stepNumbers.find(vertex);
    return found == stepNumbers.end() ? nullptr : &steps[found->second];
  }

  void matchOperands(Step &step) const {
    llvm::DenseSet<StringRef> operands(llvm::from_range, step.call.operands), found;
    for (const Vertex *vertex : step.vertices)
      for (auto [position, input] : llvm::enumerate(vertex->node->input())) {
        StringRef name = input;
        const Vertex *producer = flow.getProducer(name);
        const Step *source = getStep(producer);
        if (name.empty() || source == &step)
          continue;
        bool isNamed = false;
        for (StringRef known : {name, callNames.lookup(name), source ? source->call.name : ""})
          if (operands.contains(known)) {
            isNamed = true;
            found.insert(known);
          }
        if (isStatisticInput(*vertex->node, position) || step.reads[name]++ || isNamed)
          continue;
        if (producer ? producer->node->op_type() != "Constant" : !isInternal(name))
          step.strangers.push_back(name);
      }
    llvm::copy_if(step.call.operands, std::back_inserter(step.missing),
                  [&](StringRef operand) { return !found.contains(operand); });
  }

  /// The reads that may have taken the place of a missing operand.
  static SmallVector<StringRef> findStandIns(const Step &step, size_t missing) {
    if (step.vertices.size() == 1 && step.strangers.size() == step.missing.size())
      return {step.strangers[missing]};
    SmallVector<StringRef> names = step.strangers;
    if (step.strangers.size() < step.missing.size() && (names.empty() || step.vertices.size() == 1))
      for (auto [name, count] : step.reads)
        if (count > 1)
          names.push_back(name);
    return names;
  }

  //===--- Parameters ---===//

  /// As the zeros of a missing bias are made from the shape of the weight.
  bool hasOnlyShapeOf(StringRef constant, StringRef parameter) const {
    if (!flow.getWeight(parameter))
      return false;
    auto isLike = [](StringRef name) {
      return getStem(name).ends_with("_like") || name.starts_with("new_") ||
             getStem(name) == "type_as";
    };
    return isLike(constant) || llvm::any_of(foldedSources.find(constant)->second, isLike) ||
           (isInternal(constant) &&
            llvm::all_of(flow.getReaders(constant), [&](const Vertex *reader) {
              const Step *step = getStep(reader);
              return step && step->reads.contains(parameter);
            }));
  }

  void findFolded() {
    for (const auto &[constant, sources] : foldedSources) {
      ConstantOp weight = flow.getWeight(constant);
      for (StringRef source : sources) {
        folded.insert(source);
        if (!weight || isInteger(elementTypeOf(weight)) || !parameters.contains(source) ||
            hasOnlyShapeOf(constant, source))
          continue;
        std::string cause = (changedWeightPrefix + "folded \"" + source +
                             "\" into a constant, which it named \"" + constant + "\"")
                                .str();
        findings.blameParameter(source, cause);
        findings.blame(constant, cause);
      }
    }
  }

  void checkFoldedNorm(const Step &step) {
    std::string cause =
        (changedWeightPrefix + "folded a batch norm into the weights of " + step.describe()).str();
    for (StringRef name : llvm::make_first_range(step.reads))
      if (flow.getWeight(name))
        findings.blame(name, cause);
    for (StringRef operand : step.call.operands)
      if (TorchSignature::Stored stored = signature.stored.lookup(operand); stored.isParameter)
        findings.blameParameter(stored.target, cause);
  }

  void checkStored(const Step &step) {
    StringRef op = step.call.op;
    if (op.contains("batch_norm") && !step.has("BatchNormalization") &&
        (step.has("Conv") || step.has("Gemm")))
      return checkFoldedNorm(step);
    // A parameter may come through a call that has gone because it changed nothing, as a clone.
    bool mayComeThrough = false;
    for (auto [position, operand] : llvm::enumerate(step.missing)) {
      const auto *entry = signature.stored.find(operand);
      if (entry == signature.stored.end()) {
        mayComeThrough |= !isSource(getStem(operand));
        continue;
      }
      const TorchSignature::Stored &stored = entry->second;
      bool isPresent = !!flow.getWeight(stored.target);
      if (folded.contains(stored.target) || (op.contains("_norm") && !stored.isParameter) ||
          (isPresent && step.hasSubgraphs) || isSource(op) || op.ends_with("_as"))
        continue;
      for (StringRef kept : findStandIns(step, position))
        if (flow.getWeight(kept) && flow.isFloat(kept)) {
          if (parameters.contains(kept))
            findings.blame(kept, describeMerge(stored.target, kept));
          if (stored.isParameter)
            findings.blameParameter(stored.target, describeMerge(stored.target, kept));
        }
      if (stored.isParameter)
        unread.emplace_back(stored.target, &step);
    }
    for (StringRef name : step.strangers)
      if (!mayComeThrough && parameters.contains(name))
        findings.blame(name, changedWeightPrefix + "merged \"" + name + "\" with a constant of " +
                                 step.describe() + ", which had the same values");
  }

  /// Whether a sum with 0 or a product with 1 has gone, as opposed to one that another repeats.
  bool isErasedArithmetic(StringRef call, ArrayRef<StringRef> standIns) const {
    return llvm::is_contained({"add", "div", "mul", "sub"}, getStem(call)) &&
           llvm::any_of(standIns, [&](StringRef name) {
             const Step *source = getStep(flow.getProducer(name));
             return flow.isFloat(name) && !flow.getWeight(name) &&
                    (!source || (source->call.name != call && source->call.op != getStem(call)));
           });
  }

  /// The outputs that are wanted, each with the call that gives it.
  SmallVector<std::pair<StringRef, StringRef>> pairOutputs() const {
    SmallVector<std::pair<StringRef, StringRef>> pairs;
    if (std::ssize(signature.outputs) == graph.output_size())
      for (auto [output, call] : llvm::zip(graph.output(), signature.outputs))
        if (flow.isOutput(output.name()))
          pairs.emplace_back(output.name(), call);
    return pairs;
  }

  void findErased() {
    for (auto [name, step] : unread)
      findings.blameParameter(name, changedWeightPrefix + "removed \"" + name + "\" from " +
                                        step->describe() + ", as it may a bias of zeros");
    bool hasErased = llvm::any_of(
        pairOutputs(), [&](auto pair) { return isErasedArithmetic(pair.second, pair.first); });
    llvm::DenseSet<StringRef> mentioned;
    for (const Step &step : steps) {
      mentioned.insert_range(step.call.operands);
      for (auto [position, operand] : llvm::enumerate(step.missing))
        hasErased |= step.isLive && isErasedArithmetic(operand, findStandIns(step, position));
    }
    for (const auto &[name, stored] : signature.stored) {
      // A parameter that nothing mentions may also be unused, or a further name of a tied one.
      // Those belong to layers.
      StringRef target = stored.target;
      if (hasErased && stored.isParameter && !mentioned.contains(name) &&
          !folded.contains(target) && !flow.getWeight(target) && !target.ends_with("weight") &&
          !target.ends_with("bias"))
        findings.blameParameter(target, changedWeightPrefix + "seems to have removed \"" + target +
                                            "\", along with a product with 1 or a sum with 0");
    }
  }

  void findConstants() {
    // One that other nodes read has been added since.
    auto isExporters = [&](StringRef name) {
      return callNames.contains(name) ||
             llvm::all_of(flow.getReaders(name),
                          [&](const Vertex *reader) { return getStep(reader); });
    };
    // Another version of PyTorch may have another text for the signature.
    if (signature.outputs.empty())
      return;
    for (const TensorProto &tensor : graph.initializer())
      if (StringRef name = tensor.name();
          !parameters.contains(name) && !findings.causes.contains(name.str()) && isExporters(name))
        findings.notLearnt.insert(name);
  }

  //===--- Behaviour in training ---===//

  static SmallVector<StringRef> getResults(const Step &step) {
    SmallVector<StringRef> names;
    for (const Vertex *vertex : step.vertices)
      llvm::append_range(names, vertex->results);
    return names;
  }

  /// Blames whatever gets a gradient through one of these values.
  void spoil(ArrayRef<StringRef> names, const std::string &cause) {
    for (StringRef name : flow.walkBack(names, spoilt))
      if (!flow.getProducer(name))
        findings.blame(name, cause);
  }

  /// An output with other values has another loss, which every gradient of it follows.
  void spoilValues(const Step &step, const std::string &cause) {
    SmallVector<StringRef> changed = flow.walkOn(getResults(step), altered);
    llvm::erase_if(changed, [&](StringRef name) { return !flow.isOutput(name); });
    spoil(changed, cause);
  }

  void spoilOperands(const Step &step, ArrayRef<StringRef> operands, const std::string &cause) {
    if (llvm::any_of(getResults(step), [&](StringRef name) { return withGradient.contains(name); }))
      spoil(operands, cause);
  }

  void lose(const Step &step, const Behaviour &behaviour) {
    std::string cause = step.describe() + " has lost " + behaviour.name.str();
    if (behaviour.changesValues)
      spoilValues(step, cause);
    else
      spoilOperands(step, llvm::to_vector(llvm::make_first_range(step.reads)), cause);
  }

  /// The optimizer removes the Identity that a detach becomes, but its users still name it.
  void findDetached() {
    for (const Step &step : steps)
      for (auto [position, operand] : llvm::enumerate(step.missing))
        if (getStem(operand) == "detach" ||
            (getStem(operand) == "clone" && step.call.stackTrace.contains(".detach().clone()")))
          spoilOperands(step, findStandIns(step, position),
                        step.describe() + " has lost the detach() of an input");
    for (auto [output, call] : pairOutputs())
      if (getStem(call) == "detach")
        spoil(output, "output \"" + output.str() + "\" has lost its detach()");
  }

  /// From the second step on, the file would compute with an old value.
  void findMutated() {
    llvm::DenseSet<StringRef> mutated(llvm::from_range, signature.mutated);
    for (const Step &step : steps)
      for (StringRef operand : step.call.operands)
        if (StringRef buffer = signature.stored.lookup(operand).target;
            step.isLive && mutated.contains(buffer) && !step.call.op.contains("_norm"))
          spoilValues(step, "the update of the buffer \"" + buffer.str() + "\" has been lost");
    for (const auto &[constant, sources] : foldedSources)
      for (StringRef source : sources)
        if (mutated.contains(source))
          for (const Vertex *reader : flow.getReaders(constant))
            if (const Step *step = getStep(reader); step && !step->call.op.contains("_norm"))
              spoilValues(*step, "the update of the buffer \"" + source.str() + "\" has been lost");
  }

  const GraphProto &graph;
  const DataFlow &flow;
  ExportFindings &findings;
  TorchSignature signature;
  /// What calls know a value as, where that is not its name.
  llvm::DenseMap<StringRef, StringRef> callNames;
  llvm::MapVector<StringRef, SmallVector<StringRef>> foldedSources;
  std::vector<Step> steps;
  llvm::DenseMap<const Vertex *, size_t> stepNumbers;
  /// The parameters that a call names, and its nodes do not read.
  SmallVector<std::pair<StringRef, const Step *>> unread;
  DataFlow::Names parameters, folded, withGradient, spoilt, altered;
};

} // namespace

void auditDynamo(const GraphProto &graph, const DataFlow &flow, ExportFindings &findings) {
  Audit(graph, flow, findings).run();
}

} // namespace tenon::onnx
