// What a launch is given: a grid and ordinary C++ values.
#pragma once

#include <nereid/scalar_type.h>

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace nereid {

/// How many programs run along each axis. A grid with a side of zero launches nothing.
struct Grid {
  int64_t x = 1;
  int64_t y = 1;
  int64_t z = 1;

  constexpr Grid() = default;
  template <std::integral X, std::integral Y = int, std::integral Z = int>
  constexpr Grid(X alongX, Y alongY = 1, Z alongZ = 1)
      : x(static_cast<int64_t>(alongX)), y(static_cast<int64_t>(alongY)),
        z(static_cast<int64_t>(alongZ)) {}

  constexpr int64_t operator[](size_t axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  constexpr bool empty() const { return x == 0 || y == 0 || z == 0; }
  constexpr bool operator==(const Grid &) const = default;
};

/// How many blocks cover `size` elements. A block of 0 gives -1, which no launch accepts.
constexpr int64_t cdiv(int64_t size, int64_t block) {
  return block == 0 ? -1 : (size + block - 1) / block;
}

/// An IEEE binary16 number in memory. Conversion from `float` rounds to nearest, ties to even.
struct NEREID_API Half {
  uint16_t bits = 0;

  Half() = default;
  Half(float value);
  operator float() const;
};

/// A bfloat16 number in memory. Conversion from `float` rounds to nearest, ties to even.
struct NEREID_API BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  BFloat16(float value);
  operator float() const;
};

/// Names the kernel's type for a C++ type. Specialise it to pass pointers to your own types:
///
///     template <> struct nereid::ElementType<__half> : nereid::ElementType<nereid::Half> {};
template <class T>
struct ElementType;

template <std::integral T>
struct ElementType<T> {
  static constexpr ScalarType value =
      std::same_as<T, bool>
          ? ScalarType::Bool
          : static_cast<ScalarType>(
                static_cast<int>(std::is_signed_v<T> ? ScalarType::I8 : ScalarType::U8) +
                std::countr_zero(sizeof(T)));
};
template <>
struct ElementType<Half> : std::integral_constant<ScalarType, ScalarType::F16> {};
template <>
struct ElementType<BFloat16> : std::integral_constant<ScalarType, ScalarType::BF16> {};
template <>
struct ElementType<float> : std::integral_constant<ScalarType, ScalarType::F32> {};
template <>
struct ElementType<double> : std::integral_constant<ScalarType, ScalarType::F64> {};

template <class T>
concept Element = requires { ElementType<std::remove_cv_t<T>>::value; };

/// One argument of a launch. It copies numbers and addresses, and only refers to text and to the
/// elements of a tuple, so those must outlive it.
///
/// An integer counts by its value, whatever its C++ type. A pointer is a device address, and must
/// point to the type that the kernel expects; a `void *` stands for any.
class NEREID_API Argument {
public:
  /// Stored in bundles by number: add at the end.
  enum class Kind : uint8_t {
    None,
    Bool,
    Integer,
    LargeInteger, ///< 2^63 or more.
    Float,
    Pointer,
    UntypedPointer,
    Text,
    Type,     ///< A dtype, such as `tl.float16`.
    Function, ///< The name of a jit function.
    Tuple,
    Unspecified, ///< Leaves a constant to the kernel's default or to its tuning.
  };

  constexpr Argument() = default;
  constexpr Argument(std::nullptr_t) {}
  template <std::integral T>
  constexpr Argument(T value) : category(Kind::Integer), payload(static_cast<uint64_t>(value)) {
    if constexpr (std::same_as<T, bool>)
      category = Kind::Bool;
    else if constexpr (std::is_unsigned_v<T>)
      category = payload > INT64_MAX ? Kind::LargeInteger : Kind::Integer;
  }
  template <std::floating_point T>
  constexpr Argument(T value)
      : category(Kind::Float), payload(std::bit_cast<uint64_t>(static_cast<double>(value))) {}
  template <Element T>
    requires(!std::same_as<std::remove_cv_t<T>, char>)
  Argument(T *address) : Argument(pointer(address, ElementType<std::remove_cv_t<T>>::value)) {}
  Argument(const void *address) : category(Kind::UntypedPointer), payload(bitsOf(address)) {}
  Argument(std::string_view text)
      : category(Kind::Text), length(text.size()), payload(bitsOf(text.data())) {}
  Argument(const char *text) : Argument(std::string_view(text)) {}
  Argument(const std::string &text) : Argument(std::string_view(text)) {}
  constexpr Argument(ScalarType type) : category(Kind::Type), element(type) {}

  static Argument pointer(const void *address, ScalarType pointee) {
    Argument result(address);
    result.category = Kind::Pointer;
    result.element = pointee;
    return result;
  }
  static Argument function(std::string_view name) {
    Argument result(name);
    result.category = Kind::Function;
    return result;
  }
  static Argument tuple(std::span<const Argument> elements) {
    Argument result(static_cast<const void *>(elements.data()));
    result.category = Kind::Tuple;
    result.length = elements.size();
    return result;
  }
  static constexpr Argument unspecified() {
    Argument result;
    result.category = Kind::Unspecified;
    return result;
  }

  constexpr Kind kind() const { return category; }
  constexpr bool isPointer() const {
    return category == Kind::Pointer || category == Kind::UntypedPointer;
  }
  /// A bool as 0 or 1, an integer in two's complement, a float as a double, or an address.
  constexpr uint64_t bits() const { return payload; }
  constexpr int64_t integer() const { return static_cast<int64_t>(payload); }
  constexpr double real() const { return std::bit_cast<double>(payload); }
  void *address() const { return std::bit_cast<void *>(payload); }
  /// The pointee of a `Pointer`, or the `Type` itself.
  constexpr ScalarType type() const { return element; }
  /// Of a `Text` or a `Function`.
  std::string_view text() const { return {static_cast<const char *>(address()), length}; }
  std::span<const Argument> elements() const {
    return {static_cast<const Argument *>(address()), length};
  }

  /// For messages: `1000`, `'relu'`, `a pointer to fp16 at 0x7f0000000008`.
  std::string describe() const;

private:
  static uint64_t bitsOf(const void *address) { return std::bit_cast<uint64_t>(address); }

  Kind category = Kind::None;
  ScalarType element = ScalarType::Bool;
  size_t length = 0;
  uint64_t payload = 0;
};

} // namespace nereid
