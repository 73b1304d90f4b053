// The autotuner's choices as JSON. docs/autotuning.md gives the format.
#pragma once

#include <nereid/call.h>

#include <map>

namespace nereid::jit {

/// Parameter names with values, which are spelt as in a signature.
using NamedText = std::map<std::string, std::string>;

struct TuningChoice {
  std::string device; ///< The GPU's name.
  std::string target;
  std::string kernel;
  NamedText key; ///< The `key` arguments, the pointers' types, and what the caller fixed.
  NamedText values;
  Options options;
  double milliseconds = 0;

  bool answers(const TuningChoice &question) const {
    return device == question.device && target == question.target && kernel == question.kernel &&
           key == question.key;
  }
};

constexpr int kTuningFileVersion = 1;

std::string printTuning(std::vector<TuningChoice> choices);
Result<std::vector<TuningChoice>> parseTuning(std::string_view text, const std::string &name);

/// A file that does not exist has no choices.
Result<std::vector<TuningChoice>> readTuningFile(const std::string &path);
/// Adds `choice` or replaces an earlier answer. Processes that do so at once lose nothing, and a
/// file that cannot be parsed is left as it is.
Status updateTuningFile(const std::string &path, const TuningChoice &choice);

} // namespace nereid::jit
