// What a kernel is specialised on: one entry for each of its parameters.
#pragma once

#include <nereid/scalar_type.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace nereid::frontend {

class SourceModule;

/// Compile-time integers are exact up to this width, so they hold every int64 and uint64.
using WideInt = __int128;

/// A tuple that begins with a function of this name is a named tuple, a dataclass or a member of an
/// enum. Then come an expression for the class, and the fields or the value.
inline constexpr const char *kInstanceMark = "nereid.instance";

/// The type of a run-time argument, or a constant. Only the fields that `kind` names have meaning.
struct SignatureEntry {
  enum class Kind : uint8_t {
    None,     ///< `None`
    Bool,     ///< `True`: `integer`
    Int,      ///< `128`: `integer`
    Float,    ///< `1e-06`: `real`
    String,   ///< `'relu'`: `text`
    DType,    ///< `tl.float16`: `type`
    Function, ///< `gelu`: the jit function `text` of `module`
    Tuple,    ///< `(*fp32:16, i32, 4)`: `elements`, whose run-time parts are passed in order
    Scalar,   ///< `i32:16`: `type`, `divisor`
    Pointer,  ///< `*fp16:16`: `type`, `divisor` in bytes
    One,      ///< `i32:1`: `type`. Not passed, but a run-time value to the kernel.
    /// `tensordesc<fp16[64, 32]>`: `type`, the block's `shape`. Passed as a 16-byte-aligned
    /// pointer, an i32 extent for each dimension, and an i64 stride for each but the last.
    Descriptor,
  };

  Kind kind = Kind::None;
  ScalarType type = ScalarType::I32;
  uint32_t divisor = 1; ///< A power of two.
  WideInt integer = 0;
  double real = 0;
  std::string text;
  std::shared_ptr<const SourceModule> module; ///< Null for the module of the kernel itself.
  std::vector<SignatureEntry> elements;
  std::vector<int64_t> shape;

  static SignatureEntry none() { return {}; }
  static SignatureEntry ofBool(bool value);
  static SignatureEntry ofInt(WideInt value);
  static SignatureEntry ofFloat(double value);
  static SignatureEntry ofString(std::string value);
  static SignatureEntry ofDType(ScalarType type);
  static SignatureEntry ofFunction(std::string name,
                                   std::shared_ptr<const SourceModule> module = nullptr);
  static SignatureEntry ofTuple(std::vector<SignatureEntry> elements);
  static SignatureEntry scalar(ScalarType type, uint32_t divisor = 1);
  static SignatureEntry pointer(ScalarType type, uint32_t divisor = 1);
  static SignatureEntry one(ScalarType type = ScalarType::I32);

  /// Reads exactly one entry.
  static Result<SignatureEntry> parse(std::string_view text);
  /// The canonical text, which `parse` reads back. It leaves out a function's `module`.
  std::string str() const;
  /// Whether no part of it is a run-time value.
  bool isConstant() const;

  bool operator==(const SignatureEntry &other) const;
};

/// Triton's AOT syntax: `*fp16:16, i32, i32:1, 128, 'relu'`. Trailing parameters that have defaults
/// may be left out.
struct Signature {
  std::vector<SignatureEntry> entries;

  static Result<Signature> parse(std::string_view text);
  std::string str() const;

  bool operator==(const Signature &) const = default;
};

} // namespace nereid::frontend
