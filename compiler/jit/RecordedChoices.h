// The values that a recorded launch's hidden constants may take on a target, and for which sizes.
//
// A launcher hides a constant only if every launch that it accepts is one for which the
// application would have taken that value, or one that computes the same.
//
// 1. What the application gave is never hidden: nothing tells how it follows from the sizes.
// 2. A heuristic is traced, and its variant fits only where it gives that value.
// 3. A tuned value suits any size that the pruner, if there is one, keeps it for.
// 4. A heuristic that cannot be traced counts as given. Its caller may need the tuned values to
//    compute it, so those count as given too, and so they do if the pruner cannot be traced.
#pragma once

#include "compiler/jit/Condition.h"
#include "compiler/jit/Record.h"
#include "compiler/jit/Signatures.h"

namespace nereid::jit {

/// A whole signature, and the launches that its constants are right for.
struct Choice {
  OpenSignature entries;
  Options options;
  Condition condition;
};

class RecordedChoices {
public:
  /// `entries` are the variant's, with none left open. Every name in the record is a parameter.
  RecordedChoices(Dispatcher &kernel, const RecordedKernel &recorded,
                  const RecordedVariant &variant, OpenSignature entries, const Target &target);

  /// The tuning configurations that may serve these sizes: the recorded one, and then the others,
  /// the most alike first. Their heuristics have yet to be applied.
  std::vector<Choice> configurations(const Sizes &sizes) const;
  /// The configuration with the heuristics' values for these sizes. Then come those for the sizes
  /// at which some of the heuristics that are true or false give the opposite.
  Result<std::vector<Choice>> applyHeuristics(Choice configuration, const Sizes &sizes) const;

  /// The constants that a launcher hides, though variants differ in them.
  Names tuned, heuristics;
  /// Why it does not hide others that the application left to its decorators.
  std::vector<std::string> notes;

private:
  void checkHeuristics();
  void findKept();
  size_t indexOf(const std::string &name) const { return kernel.findParameter(name).value_or(0); }
  bool holdsAt(const Condition &condition, const Sizes &sizes) const;
  /// With no fact about any integer, and without the entries of `left`.
  OpenSignature traceable(OpenSignature signature, const Names &left) const;
  /// Where the heuristic gives what `signature` has for it, if anywhere.
  std::optional<Condition> trace(const OpenSignature &signature, const std::string &name,
                                 const Target *chip) const;

  Dispatcher &kernel;
  const RecordedKernel &recorded;
  const RecordedVariant &variant;
  const OpenSignature entries;
  const Target &target;
  bool isPruned = false;
  std::vector<frontend::KeptConfig> kept;
};

/// A run-time integer that assumes nothing, for an entry that is one or is the constant 1 that
/// Triton makes of one. The elements of a tuple go likewise, and pointers lose their alignment.
SignatureEntry withoutFacts(const frontend::ParameterInfo &parameter, SignatureEntry entry);

} // namespace nereid::jit
