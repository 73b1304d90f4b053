// What a bundle holds, and its bytes. docs/bundle-format.md gives the layout.
#pragma once

#include "runtime/KernelImage.h"
#include "runtime/bundle/Packing.h"

#include <nereid/argument.h>

#include <memory>
#include <string>
#include <vector>

namespace nereid {

/// A value that was fixed at compile time.
struct BundleConstant {
  Argument::Kind kind = Argument::Kind::None;
  uint64_t bits = 0; ///< `Argument::bits()`, or the `ScalarType` of a `Type`.
  std::string text;  ///< Of a `Text` or a `Function`.

  /// `value` is not a pointer or a tuple.
  static BundleConstant of(const Argument &value);
  /// Refers to this constant's text.
  Argument get() const;

  bool operator==(const BundleConstant &) const = default;
};

/// What a variant asks of one parameter, or of one element of a tuple.
struct BundleRequirement {
  enum class Kind : uint8_t {
    Passed,   ///< Suits `image->arguments[argument]`, which gives the type and the divisor.
    One,      ///< An integer of `type` that is 1, written `:1`. Passed too if `argument` is set.
    Constant, ///< Equals `constant`.
    Tuple,    ///< Has one value for each of `elements`.
  };
  static constexpr uint32_t kNotPassed = UINT32_MAX;

  Kind kind = Kind::Passed;
  uint32_t argument = kNotPassed;
  ScalarType type = ScalarType::I32;
  BundleConstant constant;
  std::vector<BundleRequirement> elements;
  /// Tuning or a heuristic gave this constant, so variants that differ in it compute the same
  /// thing.
  bool isTuned = false;
  /// A launch must give this constant, because only its caller knows which value the sizes need.
  bool isRequired = false;
};

/// An integer parameter's value when a variant was tuned.
struct BundleTuningKey {
  uint32_t parameter;
  int64_t value;
};

/// One kernel for one signature, one set of options and one target, which is the image's.
struct BundleVariant {
  std::string signature;
  unsigned numWarps = 0;
  unsigned numStages = 0;
  std::vector<BundleRequirement> requirements; ///< One for each of the kernel's parameters.
  /// Of the variants that fit a launch, one whose keys are nearest to the arguments is preferred.
  std::vector<BundleTuningKey> tunedFor;
  std::shared_ptr<const KernelImage> image;
  /// Compiled without speculation, with the same arguments. Null only if `image` has no guards.
  std::shared_ptr<const KernelImage> plain;
  /// If there are any, the variant fits only where the last is non-zero. They are constants,
  /// arithmetic and `Argument`s, which here count the kernel's parameters.
  std::vector<PlanStep> condition;
  /// The LLVM bitcode from which `image` and `plain` were made, for the simulator. May be empty.
  std::string imageIr, plainIr;
};

struct BundleKernel {
  std::string name;
  std::vector<std::string> parameters; ///< All that the source declares, constants too.
  std::vector<BundleVariant> variants; ///< Earlier ones win a tie.
};

struct BundleContents {
  std::string producer; ///< Such as "nereid 0.1.0".
  std::vector<BundleKernel> kernels;
};

constexpr std::string_view kBundleMagic = "NEREIDKB";
constexpr uint32_t kBundleVersion = 2;

/// Equal contents give equal bytes. Fails on contents that `readBundle` would refuse. The runtime
/// has no compressor of its own.
Result<std::string> writeBundle(const BundleContents &contents, Compressor compress = nullptr);

/// Takes any bytes at all. Every image of the result has passed `verify`.
Result<BundleContents> readBundle(std::string_view bytes);

/// Adds the variants of `more` to those of the kernels with the same names, which must have the
/// same parameters.
Status mergeBundle(BundleContents &contents, BundleContents more);

/// One image alone, with a version and a checksum, as the disk cache stores it.
std::string writeImage(const KernelImage &image);
Result<KernelImage> readImage(std::string_view bytes);

} // namespace nereid
