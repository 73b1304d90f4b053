// Values as bytes, in a checksummed envelope. docs/bundle-format.md describes the result.
//
// A record is any type for which `fields(io, value)` is found and calls `io(members...)`.
#pragma once

#include <nereid/error.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace nereid::encoding {

struct FileType {
  std::string_view magic; ///< Eight bytes.
  std::string_view noun;
  uint32_t version;
};

/// The CRC-32 of zlib and PNG.
uint32_t checksum(std::string_view bytes);
std::string seal(const FileType &type, std::string_view payload);

struct Unsealed {
  uint32_t version;
  std::string_view payload;
};
Result<Unsealed> unseal(const FileType &type, std::string_view bytes);
Error damaged(const FileType &type, const std::string &detail);

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

class Writer {
public:
  template <class... Fields>
  void operator()(const Fields &...values) {
    (put(values), ...);
  }
  std::string bytes;

private:
  void putNumber(uint64_t value);
  void put(const std::string &text);

  template <Number T>
  void put(const T &value) {
    auto bits = static_cast<uint64_t>(value);
    if constexpr (std::is_signed_v<T>)
      bits = bits << 1 ^ -(bits >> 63);
    putNumber(bits);
  }
  template <class T>
  void put(const std::vector<T> &values) {
    putNumber(values.size());
    for (const T &value : values)
      put(value);
  }
  template <class T>
  void put(const std::shared_ptr<const T> &value) {
    putNumber(value ? 1 : 0);
    if (value)
      put(*value);
  }
  template <class T>
  void put(const T &record) {
    Writer inner;
    fields(inner, const_cast<T &>(record));
    put(inner.bytes);
  }
};

/// Allocates only for what it has read, so memory stays proportional to the input.
class Reader {
public:
  Reader(std::string_view bytes, unsigned nesting) : rest(bytes), depth(nesting) {}

  /// Fields that the record ends before keep their values.
  template <class... Fields>
  void operator()(Fields &...values) {
    ((rest.empty() ? void() : get(values)), ...);
  }
  bool failed() const { return hasFailed; }

private:
  static constexpr unsigned kMaxDepth = 32;
  /// No value that a writer stores takes more than this many times its stored size in memory.
  static constexpr size_t kMaxGrowth = 32;

  void fail();
  uint64_t getNumber(uint64_t limit);
  std::string_view getBytes();
  void get(std::string &text) { text = getBytes(); }

  template <Number T>
  void get(T &value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(getNumber(std::numeric_limits<std::underlying_type_t<T>>::max()));
    } else if constexpr (std::is_signed_v<T>) {
      uint64_t bits = getNumber(std::numeric_limits<std::make_unsigned_t<T>>::max());
      value = static_cast<T>(bits >> 1 ^ -(bits & 1));
    } else {
      value = static_cast<T>(getNumber(std::numeric_limits<T>::max()));
    }
  }
  template <class T>
  void get(std::vector<T> &values) {
    for (uint64_t count = getNumber(std::min(rest.size(), rest.size() * kMaxGrowth / sizeof(T)));
         count > 0 && !hasFailed; --count)
      get(values.emplace_back());
  }
  template <class T>
  void get(std::shared_ptr<const T> &pointer) {
    if (getNumber(1) == 0)
      return;
    auto value = std::make_shared<T>();
    get(*value);
    pointer = std::move(value);
  }
  template <class T>
  void get(T &record) {
    Reader inner(getBytes(), depth + 1);
    if (depth == kMaxDepth)
      return fail();
    fields(inner, record);
    if (inner.hasFailed)
      fail();
  }

  std::string_view rest;
  unsigned depth;
  bool hasFailed = false;
};

template <class T>
std::string write(const T &record) {
  Writer writer;
  fields(writer, const_cast<T &>(record));
  return std::move(writer.bytes);
}

template <class T>
Result<T> read(const FileType &type, std::string_view bytes) {
  T record;
  Reader reader(bytes, 0);
  fields(reader, record);
  if (reader.failed())
    return damaged(type, "its contents are malformed");
  return record;
}

} // namespace nereid::encoding
