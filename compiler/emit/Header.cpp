// Writes NAME.h: the sizes of a model's tensors and its entry points.
#include "compiler/emit/Header.h"

#include "compiler/codegen/model/Dims.h"
#include "compiler/dialect/NamedExtents.h"
#include "compiler/emit/ExtentsInC.h"
#include "compiler/emit/Identifiers.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

namespace tenon {
namespace {

using llvm::formatv;

constexpr size_t lineWidth = 100;

/// What a pointer to elements of `type` points at. A complex number is two of them.
std::string getScalarType(ElementType type) {
  if (type == ElementType::Bool)
    return "bool";
  if (isInteger(type))
    return formatv("{0}int{1}_t", isUnsigned(type) ? "u" : "", getByteSize(type) * 8);
  ElementType real = getRealType(type);
  return real == ElementType::F32 ? "float" : real == ElementType::F64 ? "double" : "uint16_t";
}

StringRef describeStorage(ElementType type) {
  if (isComplex(type))
    return ", as (real, imaginary) pairs";
  return type == getComputeType(type) ? "" : ", as bit patterns";
}

class HeaderWriter {
public:
  HeaderWriter(const Interface &interface, llvm::raw_ostream &stream)
      : interface(interface), stream(stream), dims(interface.dims) {
    for (StringRef own : {"context", "extents"})
      identifiers.claim(own, own);
    for (const Port &port : interface.inputs)
      tensors.push_back({port, identifiers.claim(port.name, "input"), true});
    for (const Port &port : interface.outputs)
      tensors.push_back({port, identifiers.claim(port.name, "output"), false});
    for (const State &state : interface.states)
      stateIdentifiers.push_back(identifiers.claim(state.port.name, "state"));
    for (const std::string &dim : interface.dims) {
      dimIdentifiers[dim] = identifiers.claim(dim, "dim");
      dimParameters.push_back("int64_t " + dimIdentifiers[dim]);
    }
    if (interface.gradient)
      nameGradientPorts(*interface.gradient);
    for (NamedExtentAttr extent : interface.namedExtents)
      dimIdentifiers[extent.getName()] = identifiers.claim(extent.getName(), "extent");
  }

  void write(std::optional<int64_t> stackSize) {
    stream << formatv(R"(/* The model "{0}", compiled by Tenon. Generated: do not edit. */
#ifndef TENON_MODEL_{0}_H
#define TENON_MODEL_{0}_H

#include <stdbool.h>
{1}#include <tenon/tenon.h>

)",
                      interface.name,
                      interface.externs.empty() ? "" : "#include <tenon/operator.h>\n")
           << "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n";
    if (!interface.namedExtents.empty() ||
        llvm::any_of(llvm::concat<const Tensor>(tensors, forward),
                     [](const Tensor &tensor) { return callsExtentFunctions(tensor.port.shape); }))
      stream << getExtentFunctions();
    size_t inputs = 0, outputs = 0;
    for (const Tensor &tensor : tensors)
      tensor.port.isInContext() ? writeOutputInContext(tensor, outputs++)
                                : writeSizes(tensor, tensor.isInput ? inputs++ : outputs++);
    for (size_t number : llvm::seq(interface.states.size()))
      writeState(number);
    writeWorkspaceSize();
    stream << "/* The bytes that tenon_context_create_in() needs besides the workspace. */\n"
           << formatv("#define {0}_CONTEXT_SIZE {1}\n\n", StringRef(interface.name).upper(),
                      interface.getContextSize());
    if (stackSize)
      writeStackSize(*stackSize);
    stream << (interface.hasWeightsFile
                   ? "/* For tenon_weights_open(), which gives the module that contexts take. */\n"
                   : "/* For tenon_context_create(), and for callers that handle any model. */\n")
           << "extern const tenon_module " << interface.name << "_module;\n\n";
    writeEntryPoint(
        "run",
        "Runs the model on dense row-major tensors. Returns TENON_OK, or a status that\n"
        " * tenon_context_error() explains." +
            std::string(interface.states.empty()
                            ? ""
                            : " A call that succeeds advances the context's state.") +
            (interface.allocates
                 ? "\n * The context grows when a size that depends on data needs it to."
                 : ""),
        interface.dims, tensors);
    if (interface.gradient)
      writeGradient(*interface.gradient);
    writeExterns();
    stream << "#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
  }

private:
  struct Tensor {
    const Port &port;
    std::string identifier;
    bool isInput;
  };

  /// Forward and backward call the tensors that they share with the model, and each other, the
  /// same.
  void nameGradientPorts(const GradientInterface &gradient) {
    auto add = [&](SmallVector<Tensor> &list, ArrayRef<Port> ports, ArrayRef<Tensor> shared,
                   bool isInput) {
      for (auto [position, port] : llvm::enumerate(ports))
        list.push_back({port,
                        position < shared.size() ? shared[position].identifier
                        : findState(port)        ? stateIdentifiers[*findState(port)]
                                                 : identifiers.claim(port.name, "tensor"),
                        isInput});
    };
    ArrayRef<Tensor> model = tensors;
    size_t inputCount = interface.inputs.size();
    add(forward, gradient.forward.inputs, model.take_front(inputCount), true);
    add(backward, ArrayRef(gradient.backward.inputs).drop_back(), forward, true);
    add(forward, gradient.forward.outputs, model.drop_front(inputCount), false);
    add(backward, gradient.backward.inputs.back(), forward.back(), true);
    add(backward, gradient.backward.outputs, {}, false);
    if (gradient.evaluate) {
      add(evaluate, gradient.evaluate->inputs, forward, true);
      add(evaluate, gradient.evaluate->outputs, ArrayRef(forward).drop_front(evaluate.size()),
          false);
    }
    for (const std::string &dim : listDims(interface, gradient.backward))
      if (!dimIdentifiers.contains(dim))
        dimIdentifiers[dim] = identifiers.claim(dim, "dim");
  }

  /// Which of the context's states an input of the forward pass is too, if any.
  std::optional<size_t> findState(const Port &port) const {
    for (size_t number : llvm::seq(port.isState ? interface.states.size() : 0))
      if (interface.states[number].port.name == port.name)
        return number;
    return std::nullopt;
  }

  std::string toC(ShapeRef extents) const { return spellInC(extents, dimIdentifiers); }

  std::string describe(const Port &port) const {
    if (interface.gradient && (&port == &interface.gradient->forward.outputs.back() ||
                               &port == &interface.gradient->backward.inputs.back()))
      return "the saved values";
    return formatv("{3}{0}[{1}]{2}", getName(port.type), toC(port.shape),
                   describeStorage(port.type), port.realShape.empty() ? "" : "at most ");
  }

  /// Writes `head(parameters...)` on one line if it fits, and else with a parameter a line.
  void writeSignature(const std::string &head, ArrayRef<std::string> parameters) {
    std::string list = llvm::join(parameters, ", ");
    if (head.size() + list.size() + 4 > lineWidth)
      list = "\n    " + llvm::join(parameters, ",\n    ");
    stream << head << '(' << list << ')';
  }

  /// Opens an inline function of all the dimensions, of which it uses those in `used`.
  void openFunction(const std::string &head, ArrayRef<std::string> parameters, ShapeRef used) {
    writeSignature("static inline " + head, parameters);
    stream << " {\n";
    llvm::StringSet<> symbols;
    Shape all(used);
    for (NamedExtentAttr extent : findNeededExtents(interface.namedExtents, used))
      stream << formatv("  const int64_t {0} = {1};\n", dimIdentifiers.lookup(extent.getName()),
                        toC(all.emplace_back(extent.getValue())));
    for (const Expr &expr : all)
      expr.walk([&](const Atom &atom) {
        if (atom.kind == Atom::Symbol)
          symbols.insert(atom.name);
      });
    for (const std::string &dim : dims)
      if (!symbols.contains(dim))
        stream << "  (void)" << dimIdentifiers.lookup(dim) << ";\n";
  }

  /// Gives the prefix of the macros. Every suffix is one word, so two tensors' macros or functions
  /// never have the same name.
  std::string writeMacros(StringRef identifier, const Port &port, std::optional<size_t> index) {
    std::string macro = StringRef(interface.name + "_" + identifier.str()).upper();
    if (index)
      stream << formatv("#define {0}_INDEX {1}\n", macro, *index);
    stream << formatv("#define {0}_DTYPE TENON_{1}\n", macro, getName(port.type).upper())
           << formatv("#define {0}_RANK {1}\n", macro, port.shape.size());
    if (!port.shape.empty() && getStaticShape(port.shape) && !port.isInContext())
      stream << "#define " << macro << "_SHAPE {" << toC(port.shape) << "}\n";
    if (!port.labels.empty())
      writeLabels(macro, port);
    return macro;
  }

  void writeLabels(StringRef macro, const Port &port) {
    stream << formatv("/* {0} */\n#define {1}_LABELS {{ \\\n",
                      isInteger(port.type) ? "The strings that its elements index."
                                           : "What each column is the score of.",
                      macro);
    for (StringRef label : port.labels)
      stream << "  " << quoteAsLiteral(label) << ", \\\n";
    stream << formatv("}\n#define {0}_CLASSES {1}\n", macro, port.labels.size());
  }

  /// `index` is its position among the model's inputs or outputs, if it is one of those.
  void writeSizes(const Tensor &tensor, std::optional<size_t> index) {
    const Port &port = tensor.port;
    stream << formatv("/* {0} {1}: {2}", tensor.isInput ? "Input" : "Output",
                      quoteForComment(port.name), describe(port));
    if (!port.realShape.empty())
      stream << ".\n * Its real shape is " << quoteForComment(toString(port.realShape))
             << ", which tenon_context_output_shape() tells after a call.\n"
                " * The elements are dense in that shape, at the start of a buffer of the size "
                "below.";
    stream << " */\n";
    std::string macro = writeMacros(tensor.identifier, port, index);
    if (getStaticShape(port.shape))
      stream << "#define " << macro << "_COUNT " << toC(product(port.shape)) << '\n';
    // Even for a fixed shape: a later release may find more shapes fixed, and must keep every name.
    if (!dims.empty())
      writeSizeFunctions(interface.name + "_" + tensor.identifier, port.shape);
    stream << '\n';
  }

  void writeOutputInContext(const Tensor &tensor, size_t index) {
    const Port &port = tensor.port;
    stream << formatv("/* Output {0}: {1}{2}. Nothing bounds its size, so it lives in the context\n"
                      " * until the next call; see tenon_context_get_output(). */\n",
                      quoteForComment(port.name),
                      quoteForComment(getName(port.type).str() + toString(port.realShape)),
                      describeStorage(port.type));
    writeMacros(tensor.identifier, port, index);
    stream << '\n';
  }

  void writeSizeFunctions(const std::string &prefix, ShapeRef shape) {
    if (!shape.empty()) {
      SmallVector<std::string> parameters(dimParameters);
      parameters.push_back(formatv("int64_t extents[{0}]", shape.size()));
      openFunction("void " + prefix + "_shape", parameters, shape);
      for (auto [axis, extent] : llvm::enumerate(shape))
        stream << "  extents[" << axis << "] = " << toC(extent) << ";\n";
      stream << "}\n";
    }
    writeFormula(prefix + "_count", product(shape));
  }

  void writeFormula(const std::string &name, const Expr &value) {
    openFunction("int64_t " + name, dimParameters, value);
    stream << "  return " << toC(value) << ";\n}\n";
  }

  void writeState(size_t number) {
    const State &state = interface.states[number];
    const Port &port = state.port;
    stream << formatv(
        "/* State {0}: {1}. The context keeps it; see tenon_context_get_state(). */\n",
        quoteForComment(port.name),
        quoteForComment(getName(port.type).str() + toString(port.shape)));
    std::string macro = writeMacros(stateIdentifiers[number], port, number);
    if (state.getLargestShape() != port.shape)
      stream << "#define " << macro << "_LIMITS {" << toC(toShape(state.limits))
             << "} /* 0 where an axis does not grow */\n";
    stream << '\n';
  }

  void writeWorkspaceSize() {
    stream << "/* The bytes that a context holds for intermediate values";
    if (interface.dims.empty()) {
      stream << formatv(". */\n#define {0}_WORKSPACE_SIZE {1}\n\n",
                        StringRef(interface.name).upper(),
                        toC(Expr(interface.workspaceSize.value_or(0))));
      return;
    }
    stream << ", or -1 if the model refuses these\n"
              " * dimensions. The shapes and counts above hold only for dimensions that it "
              "accepts. */\n";
    writeSignature("int64_t " + interface.name + "_workspace_size", dimParameters);
    stream << ";\n\n";
  }

  void writeStackSize(int64_t bytes) {
    stream << "/* The most bytes of stack that a call of a function below takes, with an optimized "
              "runtime.\n"
              " * Add those of interrupts, and of any function of yours that a call reaches";
    for (StringRef name : llvm::make_first_range(interface.externs))
      stream << ",\n * such as " << name << "()";
    stream << formatv(". */\n#define {0}_STACK_SIZE {1}\n\n", StringRef(interface.name).upper(),
                      bytes);
  }

  void writeGradient(const GradientInterface &gradient) {
    dims = listDims(interface, gradient.forward);
    for (const std::string &dim : llvm::drop_begin(dims, interface.dims.size()))
      dimParameters.push_back("int64_t " + dimIdentifiers.lookup(dim));
    for (const Tensor &tensor : ArrayRef(forward)
                                    .take_front(gradient.forward.inputs.size())
                                    .drop_front(interface.inputs.size()))
      if (!findState(tensor.port))
        writeSizes(tensor, std::nullopt);
    stream << "/* The bytes that " << interface.name << "_forward() saves for " << interface.name
           << "_backward(), as tenon_context_measure_saved()\n"
              " * also gives them. Unless they are aligned to TENON_ALIGNMENT, each call copies "
              "them. */\n";
    const Expr &size = gradient.forward.outputs.back().shape[0];
    if (dims.empty())
      stream << formatv("#define {0}_SAVED_SIZE {1}\n", StringRef(interface.name).upper(),
                        toC(size));
    else
      writeFormula(interface.name + "_saved_size", size);
    stream << '\n';
    writeEntryPoint("forward",
                    "Runs the model with the caller's values for the weights that get gradients,\n"
                    " * and saves what the backward pass needs." +
                        std::string(gradient.layout.states.empty()
                                        ? ""
                                        : " The caller brings each state, and gets\n * its next "
                                          "value; the context's own are left alone."),
                    dims, forward);
    writeEntryPoint(
        "backward",
        "Given the inputs and the saved values of a forward pass, turns the gradient d_Y\n"
        " * of each output Y into the gradient grad_X of each X. It overwrites those.",
        listDims(interface, gradient.backward), backward);
    if (gradient.evaluate)
      writeEntryPoint("evaluate",
                      "Runs the model in its mode for evaluation, on what the forward pass takes.",
                      dims, evaluate);
  }

  void writeExterns() {
    for (const auto &[name, keys] : interface.externs)
      stream << "/* The program defines this function, which the model calls."
             << (keys.empty() ? ""
                              : "\n * Its attributes, in order: " + llvm::join(keys, ", ") + ".")
             << " */\ntenon_status " << name << "(tenon_operator_call *call);\n\n";
  }

  void writeEntryPoint(StringRef name, StringRef summary, ArrayRef<std::string> ownDims,
                       ArrayRef<Tensor> ports) {
    auto buffers = llvm::filter_to_vector(
        ports, [](const Tensor &tensor) { return !tensor.port.isInContext(); });
    if (ownDims.size() + buffers.size() > maxTypedParameters) {
      stream << formatv("/* There is no {0}_{1}(), which would take more than {2} dimensions and\n"
                        " * tensors. Use {3} instead. */\n\n",
                        interface.name, name, maxTypedParameters,
                        name == "run" ? "tenon_call()" : "the tape of tenon/grad.h");
      return;
    }
    SmallVector<std::pair<std::string, std::string>> notes = {
        {"context", "made for " + interface.name + "_module"}};
    SmallVector<std::string> parameters = {"tenon_context *context"};
    for (auto [position, dim] : llvm::enumerate(ownDims)) {
      parameters.push_back("int64_t " + dimIdentifiers.lookup(dim));
      notes.emplace_back(dimIdentifiers.lookup(dim),
                         position < dims.size()
                             ? "the dimension " + quoteForComment(dim)
                             : "what tenon_context_output_shape() gave after the forward pass");
    }
    for (const Tensor &tensor : buffers) {
      notes.emplace_back(tensor.identifier,
                         (tensor.isInput ? "reads " : "writes ") + describe(tensor.port));
      parameters.push_back(formatv("{0}{1} *{2}", tensor.isInput ? "const " : "",
                                   getScalarType(tensor.port.type), tensor.identifier));
    }
    size_t width = 0;
    for (const auto &[parameter, note] : notes)
      width = std::max(width, parameter.size());

    stream << "/* " << summary << "\n *\n";
    for (const auto &[parameter, note] : notes)
      stream << " *   " << llvm::left_justify(parameter, width) << "  " << note << '\n';
    stream << " */\n";
    writeSignature("tenon_status " + interface.name + "_" + name.str(), parameters);
    stream << ";\n\n";
  }

  const Interface &interface;
  llvm::raw_ostream &stream;
  /// Those that the inline functions take. For the passes of a gradient, the states' are added.
  std::vector<std::string> dims;
  Identifiers identifiers;
  /// The buffers of each entry point.
  SmallVector<Tensor> tensors, forward, backward, evaluate;
  llvm::StringMap<std::string> dimIdentifiers;
  SmallVector<std::string> dimParameters, stateIdentifiers;
};

} // namespace

void writeHeader(const Interface &interface, std::optional<int64_t> stackSize,
                 llvm::raw_ostream &stream) {
  HeaderWriter(interface.withoutTwins(), stream).write(stackSize);
}

} // namespace tenon
