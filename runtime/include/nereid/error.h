// Failures are values: nothing in Nereid throws, aborts or prints.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>

#define NEREID_API __attribute__((visibility("default")))

namespace nereid {

/// A failure, worded for the person who will read it. An error in a kernel's source begins
/// `file:line:col: error:` and shows the line.
class Error {
public:
  enum class Kind {
    Input,     ///< The source, a signature, an argument or a stored file is wrong.
    Resources, ///< The kernel is valid but does not fit the target with these options.
    Device,    ///< The driver refused, or the kernel faulted.
    Internal,  ///< A fault in Nereid.
  };

  explicit Error(std::string message, Kind kind = Kind::Input)
      : text(std::move(message)), category(kind) {}

  const std::string &message() const { return text; }
  Kind kind() const { return category; }

private:
  std::string text;
  Kind category;
};

/// A value or the reason why there is none. Test it before use.
template <class T>
class [[nodiscard]] Result {
public:
  Result(T value) : state(std::in_place_index<0>, std::move(value)) {}
  Result(Error error) : state(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state.index() == 0; }
  T &operator*() & { return *std::get_if<0>(&state); }
  const T &operator*() const & { return *std::get_if<0>(&state); }
  T &&operator*() && { return std::move(*std::get_if<0>(&state)); }
  T *operator->() { return std::get_if<0>(&state); }
  const T *operator->() const { return std::get_if<0>(&state); }
  const Error &error() const { return *std::get_if<1>(&state); }

private:
  std::variant<T, Error> state;
};

/// Success or an error. `return {};` means success.
class [[nodiscard]] Status {
public:
  Status() = default;
  Status(Error error) : state(std::move(error)) {}

  explicit operator bool() const { return state.index() == 0; }
  const Error &error() const { return *std::get_if<1>(&state); }

private:
  std::variant<std::monostate, Error> state;
};

} // namespace nereid
