// Which variants of a bundled kernel fit a device and a launch's arguments.
#pragma once

#include "runtime/bundle/BundleFormat.h"

#include <nereid/device.h>

#include <span>

namespace nereid {

/// What the variants of a kernel, taken together, need to be told of one parameter.
struct ParameterUse {
  /// It is a constant in every variant, and on no target does it tell apart variants that compute
  /// different things.
  bool isOptional = true;
  /// Variants take pointers to different types, so a `void *` would be ambiguous.
  bool needsPointee = false;
};

std::vector<ParameterUse> findParameterUses(const BundleKernel &kernel);

/// Refuses arguments that are too many or too few, or too vague to choose by.
Status checkArguments(const BundleKernel &kernel, std::span<const ParameterUse> uses,
                      std::span<const Argument> arguments);

struct Candidate {
  size_t variant;
  unsigned targetDistance;
  int specialisation;
};

/// The variants that `device` can run: nearest target first, then the most specialised.
std::vector<Candidate> findCandidates(const BundleKernel &kernel, const DeviceProperties &device);

/// The position in `candidates` of the best that fits, whose image's arguments are then in `words`.
/// It allocates nothing.
std::optional<size_t> select(const BundleKernel &kernel, std::span<const Candidate> candidates,
                             std::span<const Argument> arguments, std::span<uint64_t> words);

/// Whether every launch that `variant` fits goes to one of `better` instead.
bool isShadowed(const BundleKernel &kernel, const Candidate &variant,
                std::span<const Candidate> better);

/// Says why `select` found nothing, and what there is.
Error explainMiss(const BundleKernel &kernel, const DeviceProperties &device,
                  std::span<const Argument> arguments);

/// The kernel's parameters on one line, then a line for each signature with its targets.
std::string describe(const BundleKernel &kernel);

} // namespace nereid
