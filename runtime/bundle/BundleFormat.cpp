#include "runtime/bundle/BundleFormat.h"

#include "runtime/LaunchPlan.h"
#include "runtime/bundle/Encoding.h"

#include <algorithm>
#include <set>

namespace nereid {

// Each record's fields in their stored order, for reading and writing alike. A new field goes at
// the end of its record: older readers skip it, and newer ones keep its default in an older file.

template <class Io>
static void fields(Io &io, KernelArgument &x) {
  io(x.name, x.type, x.isPointer, x.divisor);
}
template <class Io>
static void fields(Io &io, PlanStep &x) {
  io(x.op, x.lhs, x.rhs);
}
template <class Io>
static void fields(Io &io, PlanGuard &x) {
  io(x.step, x.requirement);
}
template <class Io>
static void fields(Io &io, TensorMapPlan &x) {
  io(x.baseArgument, x.elementBytes, x.swizzleBytes, x.extents, x.box, x.strideSteps, x.format);
}
template <class Io>
static void fields(Io &io, LaunchPlan &x) {
  io(x.steps, x.guards, x.tensorMaps, x.extraArguments, x.grid);
}
template <class Io>
static void fields(Io &io, DeviceMessage &x) {
  io(x.isAssertion, x.hexadecimal, x.text, x.location, x.shape, x.type, x.hasValue);
}
template <class Io>
static void fields(Io &io, KernelImage &x) {
  io(x.name, x.target, x.code, x.cubin, x.threads, x.sharedBytes, x.arguments, x.plan, x.messages,
     x.cooperative, x.dependent, x.merged);
}
template <class Io>
static void fields(Io &io, BundleConstant &x) {
  io(x.kind, x.bits, x.text);
}
template <class Io>
static void fields(Io &io, BundleRequirement &x) {
  io(x.kind, x.argument, x.type, x.constant, x.elements, x.isTuned, x.isRequired);
}
template <class Io>
static void fields(Io &io, BundleTuningKey &x) {
  io(x.parameter, x.value);
}
template <class Io>
static void fields(Io &io, BundleVariant &x) {
  io(x.signature, x.numWarps, x.numStages, x.requirements, x.tunedFor, x.image, x.plain,
     x.condition, x.imageIr, x.plainIr);
}
template <class Io>
static void fields(Io &io, BundleKernel &x) {
  io(x.name, x.parameters, x.variants);
}
template <class Io>
static void fields(Io &io, BundleContents &x) {
  io(x.producer, x.kernels);
}

namespace {

constexpr encoding::FileType kBundleFile{kBundleMagic, "bundle", kBundleVersion};
constexpr encoding::FileType kImageFile{"NEREIDKI", "kernel image", kBundleVersion};
constexpr auto kLastScalarType = ScalarType::F8E5M2FNUZ;

bool isValid(const BundleConstant &constant) {
  using enum Argument::Kind;
  if (constant.kind == Type)
    return constant.bits <= static_cast<uint64_t>(kLastScalarType);
  return constant.kind <= Float || constant.kind == Text || constant.kind == Function;
}

/// Also marks in `passed` the arguments that get a value, each of which must get only one.
bool areValid(const std::vector<BundleRequirement> &requirements, std::vector<bool> &passed) {
  using enum BundleRequirement::Kind;
  for (const BundleRequirement &requirement : requirements) {
    BundleRequirement::Kind kind = requirement.kind;
    if (requirement.argument != BundleRequirement::kNotPassed) {
      if (kind > One || requirement.argument >= passed.size() || passed[requirement.argument])
        return false;
      passed[requirement.argument] = true;
    } else if (kind == Passed) {
      return false;
    }
    if (kind > Tuple || requirement.type > kLastScalarType || !isValid(requirement.constant) ||
        (kind != Tuple && !requirement.elements.empty()) || !areValid(requirement.elements, passed))
      return false;
  }
  return true;
}

bool isFallback(const KernelImage &plain, const KernelImage &image) {
  return plain.plan.guards.empty() && areInterchangeable(plain, image);
}

bool isValidCondition(std::span<const PlanStep> steps, size_t parameters) {
  using Op = PlanStep::Op;
  auto isBelow = [](int64_t index, size_t size) { return static_cast<uint64_t>(index) < size; };
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto &[op, lhs, rhs] = steps[i];
    if (op == Op::Argument ? !isBelow(lhs, parameters)
                           : op != Op::Constant && (op < Op::Add || op > Op::LessEqual ||
                                                    !isBelow(lhs, i) || !isBelow(rhs, i)))
      return false;
  }
  return steps.size() <= kMaxPlanSteps;
}

Status verify(const BundleKernel &kernel, const BundleVariant &variant) {
  auto fault = [&](const char *what) {
    return Error("a variant of kernel '" + kernel.name + "' " + what);
  };
  if (!variant.image)
    return fault("has no code");
  for (const KernelImage *image : {variant.image.get(), variant.plain.get()})
    if (Status status = image ? nereid::verify(*image) : Status(); !status)
      return status;
  if (variant.plain ? !isFallback(*variant.plain, *variant.image)
                    : !variant.image->plan.guards.empty())
    return fault("has no matching fallback for its guards");
  std::vector<bool> passed(variant.image->arguments.size());
  if (variant.requirements.size() != kernel.parameters.size() ||
      !areValid(variant.requirements, passed) || std::ranges::count(passed, false) != 0)
    return fault("does not agree with the kernel's parameters");
  for (const BundleTuningKey &key : variant.tunedFor)
    if (key.parameter >= kernel.parameters.size())
      return fault("was tuned for a parameter that it does not have");
  if (variant.plainIr.empty() == (variant.plain && !variant.imageIr.empty()))
    return fault("has IR for only one of its code and its fallback");
  if (!isValidCondition(variant.condition, kernel.parameters.size()))
    return fault("has a condition that is not valid");
  return {};
}

Status verify(const BundleContents &contents) {
  std::set<std::string_view> names;
  for (const BundleKernel &kernel : contents.kernels) {
    if (!names.insert(kernel.name).second || kernel.variants.empty())
      return Error("kernel '" + kernel.name + "' must be listed once, with at least one variant");
    for (const BundleVariant &variant : kernel.variants)
      if (Status status = verify(kernel, variant); !status)
        return status;
  }
  return {};
}

template <class T>
Result<T> readVerified(const encoding::FileType &type, std::string_view bytes) {
  Result<T> value = encoding::read<T>(type, bytes);
  if (!value)
    return value;
  if (Status status = verify(*value); !status)
    return encoding::damaged(type, status.error().message());
  return value;
}

} // namespace

BundleConstant BundleConstant::of(const Argument &value) {
  using enum Argument::Kind;
  if (value.kind() == Text || value.kind() == Function)
    return {value.kind(), 0, std::string(value.text())};
  return {value.kind(), value.kind() == Type ? static_cast<uint64_t>(value.type()) : value.bits()};
}

Argument BundleConstant::get() const {
  using enum Argument::Kind;
  switch (kind) {
  case Bool:
    return bits != 0;
  case Integer:
    return static_cast<int64_t>(bits);
  case LargeInteger:
    return bits;
  case Float:
    return std::bit_cast<double>(bits);
  case Text:
    return text;
  case Type:
    return static_cast<ScalarType>(bits);
  case Function:
    return Argument::function(text);
  default:
    return {};
  }
}

Result<std::string> writeBundle(const BundleContents &contents, Compressor compress) {
  if (Status status = verify(contents); !status)
    return status.error();
  std::string bytes = encoding::write(contents);
  if (!encoding::read<BundleContents>(kBundleFile, bytes))
    return Error("the bundle's tuples are nested too deeply");
  Result<std::string> packed = pack(bytes, compress);
  return packed ? encoding::seal(kBundleFile, *packed) : packed;
}

Result<BundleContents> readBundle(std::string_view bytes) {
  Result<encoding::Unsealed> file = encoding::unseal(kBundleFile, bytes);
  if (!file)
    return file.error();
  if (file->version == 1)
    return readVerified<BundleContents>(kBundleFile, file->payload);
  Result<std::string> unpacked = unpack(kBundleFile, file->payload);
  return unpacked ? readVerified<BundleContents>(kBundleFile, *unpacked) : unpacked.error();
}

Status mergeBundle(BundleContents &contents, BundleContents more) {
  auto find = [&](const BundleKernel &kernel) {
    return std::ranges::find(contents.kernels, kernel.name, &BundleKernel::name);
  };
  for (const BundleKernel &kernel : more.kernels)
    if (auto known = find(kernel);
        known != contents.kernels.end() && known->parameters != kernel.parameters)
      return Error("two kernels named '" + kernel.name + "' have different parameters");
  if (contents.producer.empty())
    contents.producer = std::move(more.producer);
  for (BundleKernel &kernel : more.kernels) {
    if (auto known = find(kernel); known != contents.kernels.end())
      std::ranges::move(kernel.variants, std::back_inserter(known->variants));
    else
      contents.kernels.push_back(std::move(kernel));
  }
  return {};
}

std::string writeImage(const KernelImage &image) {
  return encoding::seal(kImageFile, encoding::write(image));
}

Result<KernelImage> readImage(std::string_view bytes) {
  Result<encoding::Unsealed> file = encoding::unseal(kImageFile, bytes);
  return file ? readVerified<KernelImage>(kImageFile, file->payload) : file.error();
}

} // namespace nereid
