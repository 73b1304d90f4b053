// The arguments of a just-in-time launch, beyond plain values.
#pragma once

#include <nereid/argument.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <vector>

namespace nereid {

/// Refers to a callable, which must outlive it. Unlike `std::function`, it never allocates.
template <class Signature>
class FunctionRef;

template <class Return, class... Parameters>
class FunctionRef<Return(Parameters...)> {
public:
  FunctionRef() = default;
  template <class F>
    requires(!std::same_as<F, FunctionRef> &&
             std::is_invocable_r_v<Return, const F &, Parameters...>)
  FunctionRef(const F &callable)
      : object(std::addressof(callable)), thunk([](const void *f, Parameters... values) -> Return {
          return (*static_cast<const F *>(f))(values...);
        }) {}

  explicit operator bool() const { return thunk != nullptr; }
  Return operator()(Parameters... values) const { return thunk(object, values...); }

private:
  const void *object = nullptr;
  Return (*thunk)(const void *, Parameters...) = nullptr;
};

/// How a kernel is compiled. A count of 0 leaves the choice to `autotune`, or else to the default.
struct Options {
  unsigned numWarps = 0;     ///< 4 by default.
  unsigned numStages = 0;    ///< The default depends on the target.
  unsigned maxRegisters = 0; ///< Triton's `maxnreg`. There is no limit by default.
  bool reassociate = true;   ///< Allows rewrites that may change how floats round.
  bool fuse = true; ///< Triton's `enable_fp_fusion`. Without it, nothing is reassociated either.
  bool optimize = true;     ///< False runs only the passes that every kernel needs, for comparing.
  bool cooperative = false; ///< Triton's `launch_cooperative_grid`: all programs run at once.
  bool dependent = false;   ///< Triton's `launch_pdl`: it may start before the last launch ends.
  bool pinned = false;      ///< Takes the two counts as they are, and not as hints.
  bool merge = true;        ///< Lets one block run several programs that share an operand.

  bool operator==(const Options &) const = default;
};

/// A keyword argument: `Named{"BLOCK", 1024}`.
struct Named {
  std::string_view name;
  Argument value;
};

/// What lies behind a pointer. A heuristic may read the shape, the autotuner restores the elements
/// after its trials, and the simulator confines accesses to the storage.
struct TensorInfo {
  std::vector<int64_t> shape;
  std::vector<int64_t> strides; ///< In elements.
  std::span<std::byte> storage; ///< The whole allocation. If empty, just the elements.
};

/// A pointer that knows how many elements follow it.
template <Element T>
struct Span {
  T *address;
  size_t count;

  T *data() const { return address; }
  size_t size() const { return count; }
  operator Argument() const {
    return Argument::pointer(address, ElementType<std::remove_cv_t<T>>::value);
  }
};
template <class T>
Span(T *, size_t) -> Span<T>;

/// The argument for a parameter that the kernel uses as a tensor descriptor. It must outlive the
/// `Argument` that it converts to.
class TensorDescriptor {
public:
  /// The three lists have one entry for each dimension. Strides are in elements, and the last is 1.
  TensorDescriptor(Argument base, const std::vector<int64_t> &shape,
                   const std::vector<int64_t> &strides, const std::vector<int64_t> &block)
      : fields{Argument::unspecified(), base, shape.size(), strides.size()} {
    for (const std::vector<int64_t> *list : {&shape, &strides, &block})
      fields.insert(fields.end(), list->begin(), list->end());
  }

  /// A tuple whose first element is unspecified, which no other tuple may be.
  operator Argument() const { return Argument::tuple(fields); }

private:
  std::vector<Argument> fields;
};

class TuningHost;

/// All that a launch is given, apart from its stream and grid. It only refers to the values.
struct Call {
  std::span<const Argument> positional;
  std::span<const Named> named;
  Options options;
  /// Optional. Tells what is known of a pointer that was passed for parameter number `parameter`.
  FunctionRef<std::optional<TensorInfo>(size_t parameter, const void *address)> describe;
  /// Further host memory that a simulated kernel may reach, through addresses that it loads.
  std::span<const std::span<std::byte>> reachable;
  /// The pointers among the arguments, and the starts of `reachable` memory, that the kernel must
  /// not store through.
  std::span<const void *const> readOnly = {};
  /// Optional. Runs an autotuned kernel's pruners, hooks and heuristics in place of Nereid.
  TuningHost *tuningHost = nullptr;
};

/// Every parameter's value in one launch, once defaults, heuristics and tuning have had their say.
struct Bindings {
  std::span<const std::string> names;
  std::span<const Argument> values;
  Options options;

  /// Unspecified if there is no such parameter.
  Argument operator[](std::string_view name) const {
    auto found = std::ranges::find(names, name);
    return found == names.end() ? Argument::unspecified() : values[found - names.begin()];
  }
};

/// Gives the grid when it depends on values that the autotuner or a heuristic chooses.
using GridFunction = FunctionRef<Result<Grid>(const Bindings &)>;

namespace detail {

/// Sorts the C++ arguments of a launch into a `Call`, on the stack.
template <size_t N>
class CallBuilder {
public:
  template <class... Values>
  explicit CallBuilder(const Values &...values) {
    (add(values), ...);
  }

  Call call() const {
    return {{positional.data(), numPositional}, {named.data(), numNamed}, options, *this, {}};
  }

  std::optional<TensorInfo> operator()(size_t, const void *address) const {
    std::optional<TensorInfo> longest;
    for (const auto &[start, count] : std::span(extents.data(), numExtents))
      if (start == address && (!longest || longest->shape[0] < count))
        longest = TensorInfo{{count}, {1}, {}};
    return longest;
  }

private:
  void add(const Options &value) { options = value; }
  void add(const Named &value) { named[numNamed++] = value; }
  template <class T>
  void add(const T &value) {
    static_assert(std::is_convertible_v<const T &, Argument>,
                  "a launch takes numbers, typed pointers, buffers, text, Named and Options");
    Argument argument = value;
    positional[numPositional++] = argument;
    if constexpr (requires { value.size(); })
      if (argument.isPointer())
        extents[numExtents++] = {argument.address(), static_cast<int64_t>(value.size())};
  }

  std::array<Argument, N> positional;
  std::array<Named, N> named;
  std::array<std::pair<const void *, int64_t>, N> extents;
  size_t numPositional = 0;
  size_t numNamed = 0;
  size_t numExtents = 0;
  Options options;
};

} // namespace detail
} // namespace nereid
