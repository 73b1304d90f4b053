#include "compiler/jit/Requirements.h"

namespace nereid::jit {
namespace {

using Kind = SignatureEntry::Kind;

/// The fields of a descriptor: the base, the extents, and each stride but the last.
SignatureEntry expandDescriptor(const SignatureEntry &entry, Caller caller) {
  size_t rank = entry.shape.size();
  std::vector<SignatureEntry> fields(2 * rank, SignatureEntry::scalar(ScalarType::I64));
  if (caller == Caller::Jit) {
    fields.insert(fields.begin() + 1, 2, SignatureEntry::ofInt(rank));
    fields.insert(fields.begin(), SignatureEntry::none());
    fields.push_back(SignatureEntry::ofInt(1));
    for (int64_t side : entry.shape)
      fields.push_back(SignatureEntry::ofInt(side));
  }
  return SignatureEntry::ofTuple(std::move(fields));
}

} // namespace

Result<BundleRequirement> toRequirement(const SignatureEntry &entry, Caller caller,
                                        uint32_t &passed) {
  BundleRequirement requirement;
  switch (entry.kind) {
  case Kind::Scalar:
  case Kind::Pointer:
    requirement.argument = passed++;
    return requirement;
  case Kind::One:
    requirement.kind = BundleRequirement::Kind::One;
    requirement.type = entry.type;
    return requirement;
  case Kind::Tuple:
    requirement.kind = BundleRequirement::Kind::Tuple;
    for (const SignatureEntry &element : entry.elements) {
      Result<BundleRequirement> inner = toRequirement(element, caller, passed);
      if (!inner)
        return inner;
      requirement.elements.push_back(std::move(*inner));
    }
    return requirement;
  case Kind::Descriptor:
    return toRequirement(expandDescriptor(entry, caller), caller, passed);
  default:
    bool isBare = entry.kind == Kind::Function && caller == Caller::Bundle;
    Result<Constant> constant =
        Constant::of(isBare ? SignatureEntry::ofFunction(entry.text) : entry);
    if (!constant)
      return constant.error();
    requirement.kind = BundleRequirement::Kind::Constant;
    requirement.constant = BundleConstant::of(constant->get());
    return requirement;
  }
}

} // namespace nereid::jit
