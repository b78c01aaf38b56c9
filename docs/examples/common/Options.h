// Reads a command line of `--name value` options and operands, with getopt_long.
#pragma once

#include <getopt.h>

#include <charconv>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Options {
public:
  /// `defaults` names the options that take a value, and `switches` those that take none.
  Options(int count, char **arguments, std::map<std::string, std::string> defaults,
          const std::vector<std::string> &switches)
      : values(std::move(defaults)) {
    std::vector<option> table;
    for (const auto &[name, value] : values)
      table.push_back({name.c_str(), required_argument, nullptr, 0});
    for (const std::string &name : switches)
      table.push_back({name.c_str(), no_argument, nullptr, 0});
    table.push_back({});
    for (int found, index;
         (found = getopt_long(count, arguments, "", table.data(), &index)) >= 0;) {
      if (found != 0)
        throw UsageError("these are the options:");
      values[table[index].name] = table[index].has_arg ? optarg : "";
    }
    operands.assign(arguments + optind, arguments + count);
  }

  bool has(const std::string &name) const { return values.contains(name); }
  const std::string &getText(const std::string &name) const { return values.at(name); }

  template <typename Number>
  Number getNumber(const std::string &name, Number least, Number most) const {
    const std::string &text = getText(name);
    Number number = 0;
    auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error == std::errc() && !*end && number >= least && number <= most)
      return number;
    std::ostringstream message;
    message << "--" << name << " must be a number from " << least << " to " << most;
    throw UsageError(message.str());
  }

  std::vector<std::string> operands;

private:
  std::map<std::string, std::string> values;
};
