// Between a caller's values and the entries of a signature.
#pragma once

#include "compiler/frontend/SourceModule.h"

#include <nereid/argument.h>

#include <llvm/ADT/SmallString.h>

namespace nereid::jit {

using frontend::Signature;
using frontend::SignatureEntry;

/// Bytes that stand for a launch in a table. The inline room keeps a warm launch off the heap.
using Key = llvm::SmallString<2048>;

template <class T>
void appendBytes(Key &key, const T &value) {
  const char *bytes = reinterpret_cast<const char *>(&value);
  key.append(bytes, bytes + sizeof(T));
}

/// An `Argument` that owns its text and elements. Moving it leaves the `Argument` valid.
class Constant {
public:
  /// Fails on an entry that is not constant, or an integer beyond 64 bits.
  static Result<Constant> of(const SignatureEntry &entry);
  const Argument &get() const { return value; }

private:
  Argument value;
  std::unique_ptr<std::string> text;
  std::vector<Constant> owners;
  std::vector<Argument> elements;
};

/// A name for `Argument::function` that leads to `module` from any other, while `module` lives.
std::string qualifyFunction(std::string_view name,
                            const std::shared_ptr<const frontend::SourceModule> &module);

/// The entry for `value` as a compile-time constant. A pointer gives its type.
Result<SignatureEntry> toConstant(const Argument &value);

/// The entry that a launch compiles for. An integer takes the narrowest of i32, i64 and u64 unless
/// the parameter is annotated, and is marked if it is 1 or a multiple of 16 or 8. A pointer is
/// marked if it is aligned to 16 bytes. The error completes "argument 'x' ...".
Result<SignatureEntry> specialize(const frontend::ParameterInfo &parameter, const Argument &value);

/// Two values append the same bytes only if `specialize` treats them alike.
void appendSpecialization(Key &key, const frontend::ParameterInfo &parameter,
                          const Argument &value);

/// Two values append the same bytes only if `toConstant` treats them alike.
void appendConstant(Key &key, const Argument &value);

/// Appends the parts of `value` that the kernel receives at run time. `value` fits `entry`.
void collectPassed(const SignatureEntry &entry, const Argument &value,
                   llvm::SmallVectorImpl<Argument> &passed);

/// Calls `visit` on each pointer in `value`.
template <class F>
void forEachPointer(const Argument &value, const F &visit) {
  if (value.isPointer())
    visit(value);
  else if (value.kind() == Argument::Kind::Tuple)
    for (const Argument &element : value.elements())
      forEachPointer(element, visit);
}

inline bool isUnspecified(const Argument &value) {
  return value.kind() == Argument::Kind::Unspecified;
}

} // namespace nereid::jit
