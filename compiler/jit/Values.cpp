#include "compiler/jit/Values.h"

#include "runtime/Arguments.h"
#include "runtime/Locks.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <map>

namespace nereid::jit {
namespace {

using Kind = Argument::Kind;
using Entry = SignatureEntry::Kind;
using frontend::ParameterInfo;
using frontend::SourceModule;

constexpr uint32_t kVectorBytes = 16;
constexpr size_t kMaxDescriptorRank = 5;

/// Numbers the modules whose functions travel as arguments. A number is never used twice, so a
/// table keyed on it cannot confuse a new module with one that has gone.
struct ModuleRegistry {
  Mutex mutex;
  std::map<uint64_t, std::weak_ptr<const SourceModule>> modules;
  uint64_t next = 0;

  static ModuleRegistry &get() {
    static auto *registry = new ModuleRegistry;
    return *registry;
  }
};

Result<SignatureEntry> resolveFunction(llvm::StringRef qualified) {
  auto [name, suffix] = qualified.split('#');
  if (suffix.empty())
    return SignatureEntry::ofFunction(name.str());
  ModuleRegistry &registry = ModuleRegistry::get();
  std::scoped_lock lock(registry.mutex);
  uint64_t number = 0;
  if (!suffix.getAsInteger(10, number))
    if (auto found = registry.modules.find(number); found != registry.modules.end())
      if (auto module = found->second.lock())
        return SignatureEntry::ofFunction(name.str(), std::move(module));
  return Error("is the function '" + name.str() + "' of a module that has been released");
}

/// The fields of a `TensorDescriptor`.
struct Descriptor {
  Argument base;
  std::span<const Argument> shape, strides, block;

  static bool marks(const Argument &value) {
    return value.kind() == Kind::Tuple && !value.elements().empty() &&
           isUnspecified(value.elements().front());
  }

  /// There is none unless the three lists have one length.
  static std::optional<Descriptor> read(const Argument &value) {
    constexpr size_t kHead = 4;
    if (!marks(value) || value.elements().size() < kHead)
      return std::nullopt;
    std::span<const Argument> fields = value.elements();
    size_t rank = fields[2].bits();
    if (rank == 0 || rank > kMaxDescriptorRank || fields[3].bits() != rank ||
        fields.size() != kHead + 3 * rank)
      return std::nullopt;
    return Descriptor{fields[1], fields.subspan(kHead, rank), fields.subspan(kHead + rank, rank),
                      fields.subspan(kHead + 2 * rank)};
  }

  bool isValid() const {
    auto isAligned = [&](const Argument &stride) {
      return stride.bits() * sizeOf(base.type()) % kVectorBytes == 0;
    };
    return base.kind() == Kind::Pointer && base.bits() % kVectorBytes == 0 &&
           strides.back().integer() == 1 &&
           llvm::all_of(strides.first(strides.size() - 1), isAligned);
  }
};

bool isInteger(const Argument &value) {
  return value.kind() == Kind::Integer || value.kind() == Kind::LargeInteger;
}

/// What a launch assumes about a number or a pointer that is passed at run time.
struct Assumption {
  Entry kind;
  ScalarType type;
  uint8_t divisor;
};

Assumption assume(const ParameterInfo &parameter, const Argument &value) {
  bool onAlignment = !parameter.doNotSpecialize && !parameter.doNotSpecializeOnAlignment;
  uint64_t bits = value.bits();
  if (value.isPointer())
    return {Entry::Pointer, value.type(),
            static_cast<uint8_t>(onAlignment && bits % kVectorBytes == 0 ? kVectorBytes : 1)};
  ScalarType type = value.kind() == Kind::Bool           ? ScalarType::Bool
                    : value.kind() == Kind::Float        ? ScalarType::F32
                    : value.kind() == Kind::LargeInteger ? ScalarType::U64
                    : llvm::isInt<32>(value.integer())   ? ScalarType::I32
                                                         : ScalarType::I64;
  type = parameter.annotatedType.value_or(type);
  if (!isInteger(value) || isFloat(type) || type == ScalarType::Bool)
    return {Entry::Scalar, type, 1};
  if (bits == 1 && !parameter.doNotSpecialize)
    return {Entry::One, type, 1};
  if (onAlignment)
    for (uint8_t divisor : {16, 8})
      if (bits % divisor == 0)
        return {Entry::Scalar, type, divisor};
  return {Entry::Scalar, type, 1};
}

/// The elements of a tuple are specialised only as far as the tuple is.
ParameterInfo elementOf(const ParameterInfo &tuple) {
  return {.doNotSpecialize = tuple.doNotSpecialize,
          .doNotSpecializeOnAlignment = tuple.doNotSpecializeOnAlignment};
}

bool isPassed(const Argument &value) {
  return isInteger(value) || value.kind() == Kind::Pointer || value.kind() == Kind::Bool ||
         value.kind() == Kind::Float;
}

template <class F>
Result<SignatureEntry> mapTuple(const Argument &tuple, const F &convert) {
  std::vector<SignatureEntry> entries;
  for (const Argument &element : tuple.elements()) {
    Result<SignatureEntry> entry = convert(element);
    if (!entry)
      return entry;
    entries.push_back(std::move(*entry));
  }
  return SignatureEntry::ofTuple(std::move(entries));
}

Result<SignatureEntry> describeDescriptor(const Argument &value) {
  std::optional<Descriptor> descriptor = Descriptor::read(value);
  if (!descriptor)
    return Error("is a descriptor, so it needs a shape, strides and a block of one rank, 1 to 5");
  if (!descriptor->isValid())
    return Error("is a descriptor, so its last stride must be 1, and its base and other strides "
                 "must be multiples of 16 bytes");
  SignatureEntry entry = SignatureEntry::pointer(descriptor->base.type());
  entry.kind = Entry::Descriptor;
  for (const Argument &side : descriptor->block)
    entry.shape.push_back(side.integer());
  return entry;
}

} // namespace

Result<Constant> Constant::of(const SignatureEntry &entry) {
  Constant result;
  switch (entry.kind) {
  case Entry::None:
    return result;
  case Entry::Bool:
    result.value = entry.integer != 0;
    return result;
  case Entry::Int:
    if (entry.integer < INT64_MIN || entry.integer > UINT64_MAX)
      break;
    result.value = entry.integer < 0 ? Argument(static_cast<int64_t>(entry.integer))
                                     : Argument(static_cast<uint64_t>(entry.integer));
    return result;
  case Entry::Float:
    result.value = entry.real;
    return result;
  case Entry::DType:
    result.value = entry.type;
    return result;
  case Entry::String:
    result.text = std::make_unique<std::string>(entry.text);
    result.value = *result.text;
    return result;
  case Entry::Function:
    result.text = std::make_unique<std::string>(
        entry.module ? qualifyFunction(entry.text, entry.module) : entry.text);
    result.value = Argument::function(*result.text);
    return result;
  case Entry::Tuple:
    for (const SignatureEntry &element : entry.elements) {
      Result<Constant> owner = of(element);
      if (!owner)
        return owner;
      result.elements.push_back(owner->get());
      result.owners.push_back(std::move(*owner));
    }
    result.value = Argument::tuple(result.elements);
    return result;
  default:
    break;
  }
  return Error("'" + entry.str() + "' is not a value that a launch can pass");
}

std::string qualifyFunction(std::string_view name,
                            const std::shared_ptr<const SourceModule> &module) {
  ModuleRegistry &registry = ModuleRegistry::get();
  std::scoped_lock lock(registry.mutex);
  std::erase_if(registry.modules, [](const auto &entry) { return entry.second.expired(); });
  auto found = llvm::find_if(registry.modules,
                             [&](const auto &entry) { return entry.second.lock() == module; });
  if (found == registry.modules.end())
    found = registry.modules.emplace(registry.next++, module).first;
  return std::string(name) + "#" + std::to_string(found->first);
}

Result<SignatureEntry> toConstant(const Argument &value) {
  switch (value.kind()) {
  case Kind::None:
    return SignatureEntry::none();
  case Kind::Bool:
    return SignatureEntry::ofBool(value.bits() != 0);
  case Kind::Integer:
    return SignatureEntry::ofInt(value.integer());
  case Kind::LargeInteger:
    return SignatureEntry::ofInt(value.bits());
  case Kind::Float:
    return SignatureEntry::ofFloat(value.real());
  case Kind::Pointer:
    return SignatureEntry::pointer(value.type());
  case Kind::UntypedPointer:
    return Error("is a pointer to void, but the kernel is compiled for the type that it points to");
  case Kind::Text:
    return SignatureEntry::ofString(std::string(value.text()));
  case Kind::Type:
    return SignatureEntry::ofDType(value.type());
  case Kind::Function:
    return resolveFunction(value.text());
  case Kind::Tuple:
    return Descriptor::marks(value) ? describeDescriptor(value) : mapTuple(value, toConstant);
  case Kind::Unspecified:
    break;
  }
  return Error("has no value");
}

Result<SignatureEntry> specialize(const ParameterInfo &parameter, const Argument &value) {
  if (parameter.isConstexpr) {
    Result<SignatureEntry> entry = toConstant(value);
    if (entry && !entry->isConstant())
      return Error("is a constexpr, but was given " + value.describe());
    return entry;
  }
  if (value.kind() == Kind::Tuple && !Descriptor::marks(value))
    return mapTuple(
        value, [&](const Argument &element) { return specialize(elementOf(parameter), element); });
  if (!isPassed(value))
    return toConstant(value);
  auto [kind, type, divisor] = assume(parameter, value);
  SignatureEntry entry = kind == Entry::Pointer ? SignatureEntry::pointer(type, divisor)
                         : kind == Entry::One   ? SignatureEntry::one(type)
                                                : SignatureEntry::scalar(type, divisor);
  if (parameter.annotatedType && (value.isPointer() || !encodeArgument({"", type}, value)))
    return Error("is declared as " + std::string(nameOf(*parameter.annotatedType)) +
                 ", but was given " + value.describe());
  return entry;
}

void appendSpecialization(Key &key, const ParameterInfo &parameter, const Argument &value) {
  if (parameter.isConstexpr)
    return appendConstant(key, value);
  if (isPassed(value)) {
    key.push_back('r');
    return appendBytes(key, assume(parameter, value));
  }
  if (value.kind() != Kind::Tuple || Descriptor::marks(value))
    return appendConstant(key, value);
  key.push_back('(');
  for (const Argument &element : value.elements())
    appendSpecialization(key, elementOf(parameter), element);
  key.push_back(')');
}

void appendConstant(Key &key, const Argument &value) {
  appendBytes(key, value.kind());
  switch (value.kind()) {
  case Kind::Pointer:
  case Kind::Type:
    return appendBytes(key, value.type());
  case Kind::Text:
  case Kind::Function:
    appendBytes(key, value.text().size());
    return key.append(value.text());
  case Kind::Tuple:
    appendBytes(key, value.elements().size());
    if (std::optional<Descriptor> descriptor = Descriptor::read(value)) {
      key.push_back(descriptor->isValid() ? 'D' : 'd');
      appendConstant(key, descriptor->base);
      for (const Argument &side : descriptor->block)
        appendConstant(key, side);
      return;
    }
    for (const Argument &element : value.elements())
      appendConstant(key, element);
    return;
  case Kind::UntypedPointer:
    return;
  default:
    return appendBytes(key, value.bits());
  }
}

void collectPassed(const SignatureEntry &entry, const Argument &value,
                   llvm::SmallVectorImpl<Argument> &passed) {
  if (entry.kind == Entry::Scalar || entry.kind == Entry::Pointer) {
    passed.push_back(value);
  } else if (entry.kind == Entry::Tuple) {
    for (size_t i = 0; i < entry.elements.size(); ++i)
      collectPassed(entry.elements[i], value.elements()[i], passed);
  } else if (std::optional<Descriptor> descriptor = Descriptor::read(value)) {
    passed.push_back(descriptor->base);
    passed.append(descriptor->shape.begin(), descriptor->shape.end());
    passed.append(descriptor->strides.begin(), descriptor->strides.end() - 1);
  }
}

} // namespace nereid::jit
