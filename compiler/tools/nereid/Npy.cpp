#include "compiler/tools/nereid/Npy.h"

#include "compiler/tools/nereid/Text.h"

#include <algorithm>

namespace nereid::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

using enum ScalarType;
constexpr std::pair<std::string_view, ScalarType> kCodes[] = {
    {"b1", Bool}, {"i1", I8},  {"i2", I16}, {"i4", I32}, {"i8", I64}, {"u1", U8},
    {"u2", U16},  {"u4", U32}, {"u8", U64}, {"f2", F16}, {"f4", F32}, {"f8", F64}};

/// The header is a Python dictionary with three keys.
struct Header {
  std::optional<std::string> description;
  std::optional<bool> isFortran;
  std::optional<std::vector<int64_t>> shape;
};

class HeaderReader {
public:
  explicit HeaderReader(std::string_view text) : rest(text) {}

  std::optional<Header> read() {
    Header header;
    if (!take("{"))
      return std::nullopt;
    do {
      std::optional<std::string> key = quoted();
      if (!key)
        break;
      if (!take(":"))
        return std::nullopt;
      if (*key == "descr")
        header.description = quoted();
      else if (*key == "shape")
        header.shape = tuple();
      else if (bool isTrue = take("True"); *key == "fortran_order" && (isTrue || take("False")))
        header.isFortran = isTrue;
    } while (take(","));
    return take("}") ? std::optional(header) : std::nullopt;
  }

private:
  bool take(std::string_view token) {
    rest = trim(rest);
    bool found = rest.starts_with(token);
    rest.remove_prefix(found ? token.size() : 0);
    return found;
  }

  std::optional<std::string> quoted() {
    for (std::string_view quote : {"'", "\""}) {
      if (!take(quote))
        continue;
      std::string text(rest.substr(0, rest.find(quote)));
      rest.remove_prefix(text.size());
      return take(quote) ? std::optional(text) : std::nullopt;
    }
    return std::nullopt;
  }

  std::optional<std::vector<int64_t>> tuple() {
    std::vector<int64_t> sides;
    if (!take("("))
      return std::nullopt;
    do {
      rest = trim(rest);
      std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
      std::optional<int64_t> side = parseNumber<int64_t>(digits);
      if (!side)
        break;
      sides.push_back(*side);
      rest.remove_prefix(digits.size());
      take("L"); // Python 2 wrote this after a long.
    } while (take(","));
    return take(")") ? std::optional(sides) : std::nullopt;
  }

  std::string_view rest;
};

Result<ScalarType> findType(std::string_view code, std::optional<ScalarType> wanted) {
  for (auto [known, type] : kCodes)
    if (code == known)
      return type;
  if (code == "f1") // How ml_dtypes saves this one type.
    return F8E5M2;
  ScalarType raw = wanted.value_or(BF16);
  if (code == concat("V", sizeOf(raw)))
    return raw;
  if (code == "V1" || code == "V2")
    return Error("it holds raw elements; name a type of their size, as in @file.npy:fp8e4nv");
  return Error(
      concat("its elements are of type '", code.substr(0, 16), "', which kernels cannot use"));
}

/// `data` has the first axis varying fastest.
void copyFromFortranOrder(std::string_view data, Array &array) {
  size_t width = sizeOf(array.type);
  std::vector<int64_t> strides = array.strides();
  for (size_t from = 0; from < array.size(); ++from) {
    size_t to = 0, rest = from;
    for (size_t axis = 0; axis < array.shape.size(); ++axis) {
      to += rest % array.shape[axis] * strides[axis];
      rest /= array.shape[axis];
    }
    data.copy(&array.bytes[to * width], width, from * width);
  }
}

/// Splits a file into its header's text and its data.
Result<std::pair<std::string_view, std::string_view>> splitFile(std::string_view file) {
  if (!file.starts_with(kMagic) || file.size() < kMagic.size() + 2)
    return Error("it is not a .npy file");
  auto major = static_cast<uint8_t>(file[kMagic.size()]);
  if (major < 1 || major > 3)
    return Error(concat("its format is version ", major, ", and only 1 to 3 are known"));
  file.remove_prefix(kMagic.size() + 2);
  size_t lengthBytes = major == 1 ? 2 : 4, length = 0;
  for (size_t i = 0; i < std::min(lengthBytes, file.size()); ++i)
    length |= size_t{static_cast<uint8_t>(file[i])} << (8 * i);
  if (file.size() < lengthBytes + length)
    return Error("it ends inside its header");
  return std::pair(file.substr(lengthBytes, length), file.substr(lengthBytes + length));
}

} // namespace

Result<Array> readNpy(std::string_view file, std::optional<ScalarType> type) {
  auto parts = splitFile(file);
  if (!parts)
    return parts.error();
  auto [text, data] = *parts;
  std::optional<Header> header = HeaderReader(text).read();
  if (!header || !header->description || !header->shape || !header->isFortran)
    return Error("its header is damaged, or its elements are records");
  std::string_view code = *header->description;
  bool isBigEndian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0)
    code.remove_prefix(1);
  Result<ScalarType> stored = findType(code, type);
  if (!stored)
    return stored.error();
  Result<size_t> bytes = Array::byteCount(*stored, *header->shape);
  if (!bytes)
    return bytes.error();
  if (data.size() < *bytes)
    return Error(
        concat("it is cut short: its shape needs ", *bytes, " bytes, and it has ", data.size()));

  Array array{*stored, *header->shape, std::string(data.substr(0, *bytes))};
  if (*header->isFortran)
    copyFromFortranOrder(data, array);
  for (size_t i = 0, width = sizeOf(*stored); isBigEndian && i < array.bytes.size(); i += width)
    std::ranges::reverse(std::span(array.bytes).subspan(i, width));
  if (type && type != *stored)
    return array.convert(*type);
  return array;
}

Result<std::string> writeNpy(const Array &array) {
  const auto *code = std::ranges::find(kCodes, array.type, [](const auto &c) { return c.second; });
  if (code == std::end(kCodes)) {
    Result<Array> widened = array.convert(F32);
    return widened ? writeNpy(*widened) : widened.error();
  }
  std::string header = concat("{'descr': '", sizeOf(array.type) == 1 ? "|" : "<", code->first,
                              "', 'fortran_order': False, 'shape': (");
  for (int64_t side : array.shape)
    header += concat(side, ", ");
  header += "), }";
  size_t used = kMagic.size() + 4 + header.size() + 1;
  header.append(-used % kHeaderAlignment, ' ').push_back('\n');
  std::string versionAndLength{1, 0, static_cast<char>(header.size() & 0xFF),
                               static_cast<char>(header.size() >> 8)};
  return concat(kMagic, versionAndLength, header, array.bytes);
}

} // namespace nereid::cli
