// Kernels that were compiled ahead of time. All of this is in the runtime, and needs no compiler.
#pragma once

#include <nereid/device.h>

#include <array>
#include <memory>
#include <vector>

struct nereid_bundle;

namespace nereid {

/// A file of kernels, each in one or more variants for one or more targets. Copies share the loaded
/// code, which lives as long as any copy, any of its kernels or any graph that uses
/// it. Every member may be called from any thread.
class NEREID_API Bundle {
  struct State;
  struct KernelState;

public:
  class Kernel;

  /// The variant that was picked for a launch.
  class NEREID_API Variant {
  public:
    /// The value of an integer or bool parameter that is a constant here; 0 if there is none.
    int64_t constant(std::string_view parameter) const;
    std::string_view signature() const;
    std::string_view target() const;

  private:
    friend class Kernel;
    Variant(const KernelState &owner, size_t position) : kernel(&owner), index(position) {}
    const KernelState *kernel;
    size_t index;
  };

  /// A `Grid`, or a function from the `Variant` to one, for when block sizes differ between
  /// variants. It only refers to the function.
  class GridChoice {
  public:
    GridChoice(Grid grid) : fixed(grid) {}
    template <std::integral... Sides>
    GridChoice(Sides... sides) : fixed(sides...) {}
    template <std::invocable<const Variant &> Function>
    GridChoice(const Function &function)
        : context(&function), compute([](const void *callable, const Variant &variant) -> Grid {
            return (*static_cast<const Function *>(callable))(variant);
          }) {}

    Grid operator()(const Variant &variant) const {
      return compute ? compute(context, variant) : fixed;
    }

  private:
    Grid fixed;
    const void *context = nullptr;
    Grid (*compute)(const void *, const Variant &) = nullptr;
  };

  class NEREID_API Kernel {
  public:
    /// All that the source declares, constants too.
    std::span<const std::string> parameters() const;
    /// Those that it has variants for.
    std::vector<std::string> targets() const;

    /// Takes one argument for each parameter in the source. A constant may be left off the end, or
    /// be `Argument::unspecified()`, unless it tells the variants apart or a recorded run gave it.
    ///
    /// Of the variants that fit the device and the arguments, it runs the one for the nearest
    /// target, then the most specialised, then the one tuned for the nearest sizes. The first
    /// launch of a variant on a device loads its code; later ones allocate nothing. A simulated
    /// device runs the variant's IR, if the bundle has that.
    Status launch(const Stream &stream, const GridChoice &grid,
                  std::span<const Argument> arguments) const;

    template <std::convertible_to<Argument>... Values>
    Status launch(const Stream &stream, const GridChoice &grid, const Values &...values) const {
      const std::array<Argument, sizeof...(Values)> arguments{static_cast<Argument>(values)...};
      return launch(stream, grid, std::span<const Argument>(arguments));
    }

  private:
    friend class Bundle;
    explicit Kernel(std::shared_ptr<KernelState> kernel) : state(std::move(kernel)) {}
    std::shared_ptr<KernelState> state;
  };

  static Result<Bundle> load(const std::string &path);
  /// Keeps no reference to `bytes`.
  static Result<Bundle> parse(std::string_view bytes);
  /// The bundle that generated code embeds. It is parsed once.
  static Result<Bundle> of(nereid_bundle &embedded);

  Result<Kernel> kernel(std::string_view name) const;
  /// Loads now all the code that a launch on `device` could pick, so that none pays for it.
  Status preload(Device device) const;
  /// Without a handler, what kernels print is dropped.
  void onPrint(PrintHandler handler) const;
  /// Lists the kernels, with each variant's signature and targets, and then the kinds of code.
  std::string describe() const;

private:
  explicit Bundle(std::shared_ptr<State> bundle) : state(std::move(bundle)) {}
  std::shared_ptr<State> state;
};

/// A parameter of a generated launcher. It takes a `Buffer` or a pointer with the right element
/// type, or a `void *`.
template <ScalarType Pointee>
class PointerTo {
public:
  template <Element T>
    requires(ElementType<std::remove_cv_t<T>>::value == Pointee)
  PointerTo(T *pointer) : address(pointer) {}
  template <Element T>
    requires(ElementType<T>::value == Pointee)
  PointerTo(const Buffer<T> &buffer) : address(buffer.data()) {}
  template <class T>
    requires std::is_void_v<T>
  PointerTo(T *pointer) : address(pointer) {}
  PointerTo(std::nullptr_t) : address(nullptr) {}

  operator Argument() const { return Argument::pointer(address, Pointee); }
  /// For a parameter that has variants without it.
  Argument orNone() const { return address ? Argument(*this) : Argument(); }

private:
  const void *address;
};

namespace detail {

/// What a generated launcher calls.
NEREID_API Status launchEmbedded(nereid_bundle &bundle, std::string_view kernel,
                                 const Stream &stream, const Bundle::GridChoice &grid,
                                 std::initializer_list<Argument> arguments);

} // namespace detail
} // namespace nereid
