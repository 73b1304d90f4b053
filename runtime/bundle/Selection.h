// Which variants of a kernel fit a device and a launch's arguments: in a bundle, and in a frozen
// module.
#pragma once

#include "runtime/bundle/BundleFormat.h"

#include <nereid/device.h>

#include <span>

namespace nereid {

/// What the variants of a kernel, taken together, need to be told of one parameter.
struct ParameterUse {
  /// It is a constant in every variant, none requires it, and on no target does it tell apart
  /// variants that compute different things.
  bool isOptional = true;
  /// Variants take pointers to different types, so a `void *` would be ambiguous.
  bool needsPointee = false;
};

std::vector<ParameterUse> findParameterUses(const BundleKernel &kernel);

/// Refuses arguments that are too many or too few, or too vague to choose by.
Status checkArguments(const BundleKernel &kernel, std::span<const ParameterUse> uses,
                      std::span<const Argument> arguments);

/// Whether `value` suits what the variant asks of a parameter, with a constant that is the very
/// same.
bool fits(const BundleVariant &variant, size_t parameter, const Argument &value);

struct Candidate {
  Candidate(const BundleVariant &variant, unsigned targetDistance);

  const BundleVariant *variant;
  unsigned targetDistance;
  int specialisation;
};

/// Puts the nearest target first, then the most specialised. Ties keep their order.
void rank(std::vector<Candidate> &candidates);

/// The variants that `device` can run, ranked.
std::vector<Candidate> findCandidates(const BundleKernel &kernel, const DeviceProperties &device);

/// The position in the ranked `candidates` of the best that fits, whose image's arguments are then
/// in `words`. A bool, an integer or a float stands for one of the others only if nothing fits
/// otherwise. It allocates nothing.
std::optional<size_t> select(std::span<const Candidate> candidates,
                             std::span<const Argument> arguments, std::span<uint64_t> words);

/// Whether a variant's `condition` holds.
bool holds(std::span<const PlanStep> condition, std::span<const Argument> arguments);

/// Whether every launch that `candidate` fits goes to one of `better` instead.
bool isShadowed(const Candidate &candidate, std::span<const Candidate> better);

/// Says why `select` found nothing, and what there is.
Error explainMiss(const BundleKernel &kernel, const DeviceProperties &device,
                  std::span<const Argument> arguments);

/// The kernel's parameters on one line, then a line for each signature with its targets.
std::string describe(const BundleKernel &kernel);

/// A line for each target, which says what kinds of code there are for it.
std::string describeCode(const BundleContents &contents);

} // namespace nereid
