// The extension module tenon._runtime. tenon/_runtime.pyi declares the same for type checkers.
#include "runtime/python/Checkpoints.h"
#include "runtime/python/Runner.h"

namespace nb = nanobind;
using namespace nb::literals;
using tenon::python::Library;
using tenon::python::Runner;

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it
NB_MODULE(_runtime, module) {
  tenon::python::importNumpy();
  // A model that a daemon thread or a traceback still holds at exit is no fault.
  nb::set_leak_warnings(false);
  module.attr("VERSION") = TENON_VERSION;
  tenon::python::bindCheckpoints(module);

  nb::class_<Library>(module, "Library")
      .def(nb::init<const nb::bytes &, const char *, const nb::bytes &>(), "path"_a, "symbol"_a,
           "weights_path"_a)
      .def_prop_ro("name", [](const Library &self) { return self.getModule().name; })
      .def_prop_ro("variants",
                   [](const Library &self) {
                     nb::list names;
                     for (int32_t index = 0; index < self.getModule().variant_count; ++index)
                       names.append(self.getModule().variants[index].name);
                     return names;
                   })
      .def("describe_function", &Library::describeFunction, "function"_a)
      .def("describe_states", &Library::describeStates)
      .def("describe_labels", &Library::describeLabels)
      .def("describe_gradient", &Library::describeGradient);

  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const Library &, int32_t, const char *>(), "library"_a, "threads"_a,
           "variant"_a, nb::keep_alive<1, 2>())
      .def("__call__", &Runner::call)
      .def_prop_ro("variant", &Runner::getVariant, "The CPU variant that runs.")
      .def("_reset", &Runner::resetStates)
      .def("_get_state", &Runner::getStates)
      .def("get_seed", &Runner::getSeed, "Gives the seed, and the number of the next call.")
      .def("_set_seed", &Runner::setSeed, "seed"_a, "call"_a)
      .def("_set_state", &Runner::setStates, "values"_a)
      .def("_bind", &Runner::bind, "function"_a, "positional"_a, "named"_a)
      .def("_copy_input", &Runner::copyInput, "function"_a, "position"_a, "value"_a)
      .def("_fill_inputs", &Runner::fillInputs, "function"_a, "inputs"_a)
      .def("_run", &Runner::run, "function"_a, "inputs"_a, "out"_a = nb::none());
}
