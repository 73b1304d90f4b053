// Completes a written signature from a kernel's tuning, heuristics and defaults.
#pragma once

#include "compiler/jit/Dispatcher.h"

#include <llvm/ADT/BitVector.h>

namespace nereid::jit {

/// One for each parameter, or more if the signature is too long. Those that it leaves open are
/// empty.
using OpenSignature = std::vector<std::optional<SignatureEntry>>;

/// Puts the entries of a written signature in their parameters' places. The error has no location.
Result<OpenSignature> bindSignature(const Dispatcher &kernel, std::string_view text);

/// `SourceModule::pruneAhead` over the entries that are there.
Result<std::vector<frontend::KeptConfig>>
pruneAhead(const Dispatcher &kernel, const OpenSignature &signature, const Target &target);

/// The entries that are there, as host code sees them.
std::vector<frontend::LaunchValue> launchValuesOf(const Dispatcher &kernel,
                                                  const OpenSignature &signature);

/// Makes the `Argument` steps of a condition count the kernel's parameters, and not `values`.
void renumberArguments(const Dispatcher &kernel, std::span<const frontend::LaunchValue> values,
                       std::span<PlanStep> condition);

/// One way to complete a signature.
struct Completion {
  Request request;
  /// For each parameter, whether the signature left it to tuning, a heuristic or its default.
  llvm::BitVector wasOpen;
  /// The integer key values that this configuration was the best for, if it is a saved choice.
  std::vector<std::pair<size_t, int64_t>> tunedFor;
  /// The launches that it may serve, as in `frontend::KeptConfig`.
  llvm::BitVector cases{1, true};
  std::vector<PlanStep> condition;
};

struct Completions {
  std::vector<Completion> all; ///< Never empty.
  size_t numChoices = 0;       ///< So many at the front are saved choices for the target.
};

/// Who keeps a launch away from a configuration that its pruner rejects.
enum class Pruning : uint8_t { Ahead, AtLaunch };

/// Saved choices count only if they come from a tuning file, so that the disk cache cannot change
/// what an ahead-of-time build gives.
Result<Completions> completeSignature(Dispatcher &kernel, std::string_view signature,
                                      std::string_view target, const Options &options,
                                      Pruning pruning = Pruning::Ahead);

/// Attempts each completion after the choices that would serve a case which is still unserved. It
/// fails, as the first attempt did, only if no case is served at all.
Status serveRemainingCases(const Completions &completions,
                           FunctionRef<Status(const Completion &)> attempt);

/// What `attempt` gives for the first completion that it succeeds on, or else its first error.
template <class F>
auto firstThatWorks(const Completions &completions, const F &attempt) {
  auto first = attempt(completions.all.front());
  for (size_t i = 1; !first && i < completions.all.size(); ++i)
    if (auto other = attempt(completions.all[i]))
      return other;
  return first;
}

} // namespace nereid::jit
