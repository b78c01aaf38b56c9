// A profile with the names of the module's steps: as tables, as JSON and as a Chrome trace.
#pragma once

#include "compiler/harness/Profile.h"
#include "compiler/tools/Description.h"

namespace tenon {

class ProfileReport {
public:
  ProfileReport(Description description, Profile profile)
      : module(std::move(description)), steps(listSteps(*module)), profile(std::move(profile)) {}

  const metadata::ModuleT &getModule() const { return *module; }

  /// Prints each step, and then the totals of each kind of step.
  void print() const;
  /// Adds the attribute "profile" to the open object.
  void writeSteps(llvm::json::OStream &stream) const;
  /// In the Trace Event format, which Perfetto and chrome://tracing open.
  void writeTrace(llvm::raw_ostream &stream) const;

private:
  Description module;
  std::vector<NamedStep> steps;
  Profile profile;
};

} // namespace tenon
