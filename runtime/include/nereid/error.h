// Failures are values: no call of Nereid's throws, aborts or prints.
#pragma once

#include <optional>
#include <stdexcept>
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

namespace detail {

/// The use of a value that is not there is a fault in the caller, which learns the reason.
[[noreturn, gnu::cold, gnu::noinline]] inline void refuseUse(const Error &error) {
#ifdef __cpp_exceptions
  throw std::logic_error("a failed nereid::Result was used: " + error.message());
#else
  std::terminate();
#endif
}

template <class State>
auto &valueIn(State &state) {
  if (const Error *error = std::get_if<1>(&state))
    refuseUse(*error);
  return *std::get_if<0>(&state);
}

} // namespace detail

/// A value or the reason why there is none. Test it before use: `*` and `->` of a failure throw
/// `std::logic_error`.
template <class T>
class [[nodiscard]] Result {
public:
  Result(T value) : state(std::in_place_index<0>, std::move(value)) {}
  Result(Error error) : state(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state.index() == 0; }
  T &operator*() & { return detail::valueIn(state); }
  const T &operator*() const & { return detail::valueIn(state); }
  T &&operator*() && { return std::move(**this); }
  T *operator->() { return &**this; }
  const T *operator->() const { return &**this; }
  const Error &error() const { return std::get<1>(state); }

private:
  std::variant<T, Error> state;
};

/// Success or an error. `return {};` means success.
class [[nodiscard]] Status {
public:
  Status() = default;
  Status(Error error) : state(std::move(error)) {}

  explicit operator bool() const { return state.index() == 0; }
  const Error &error() const { return std::get<1>(state); }

private:
  std::variant<std::monostate, Error> state;
};

} // namespace nereid
