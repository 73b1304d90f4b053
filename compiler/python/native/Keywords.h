// The keywords of a launch or a compile that are not parameters.
#pragma once

#include "compiler/python/native/Object.h"

namespace nereid::python {

/// What a keyword means besides naming a parameter.
enum class Role : uint8_t {
  None,
  NumWarps,
  NumStages,
  MaxRegisters,
  // From here on they give way to a parameter of the same name.
  Reassociate,
  Fuse,
  Optimize,
  Cooperative,
  Dependent,
  Pinned,
  Merge,
  Debug,
  SanitizeOverflow,
  NumCtas,
  Unsupported, ///< Only an empty value can be honoured.
  Hint,        ///< It permits or advises, so that every value is honoured.
  // Only a launch takes these.
  Target,
  Stream,
  Reachable,
};

/// An entry of `KernelHandle::keywords`.
struct Meaning {
  static constexpr int kRoleBits = 8;

  explicit Meaning(PyObject *number) : bits(PyLong_AsLong(number)) {}
  Role role() const { return static_cast<Role>(bits); }
  /// One more than the number of the parameter that it names, or 0.
  size_t parameterPlusOne() const { return bits >> kRoleBits; }

  long bits;
};

/// A member that fails has set an exception.
class OptionReader {
public:
  bool read(Role role, PyObject *keyword, PyObject *value);
  /// Refuses what the options ask for together, or of this kernel.
  bool finish(const KernelHandle &handle) const;

  Options options;

private:
  bool isDebug = false;
  bool sanitizesOverflow = false;
};

/// There is none if an exception was set.
std::optional<KernelHandle> makeHandle(Kernel kernel);

/// Reads the launch options in a dictionary. Fails, with an exception, on any other keyword.
std::optional<Options> readOptions(const KernelHandle &handle, PyObject *keywords);

} // namespace nereid::python
