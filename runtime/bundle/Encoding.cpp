#include "runtime/bundle/Encoding.h"

#include <array>
#include <bit>
#include <cstring>

namespace nereid::encoding {
namespace {

struct Header {
  char magic[8];
  uint32_t version;
  uint32_t checksum; ///< Of the payload.
  uint64_t payloadBytes;
};
static_assert(sizeof(Header) == 24 && std::endian::native == std::endian::little);

/// Table `k` advances the remainder over a byte that has `k` bytes after it, so that eight bytes
/// take one step.
constexpr auto kCrcTables = [] {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (auto &table : tables) {
      for (int bit = 0; bit < 8; ++bit)
        remainder = remainder >> 1 ^ ((remainder & 1) != 0 ? 0xEDB88320 : 0);
      table[byte] = remainder;
    }
  }
  return tables;
}();

} // namespace

uint32_t checksum(std::string_view bytes) {
  uint32_t remainder = UINT32_MAX;
  for (uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    word ^= remainder;
    remainder = 0;
    for (size_t i = 0; i < sizeof word; ++i)
      remainder ^= kCrcTables[7 - i][word >> 8 * i & 0xFF];
  }
  for (unsigned char byte : bytes)
    remainder = remainder >> 8 ^ kCrcTables[0][(remainder ^ byte) & 0xFF];
  return ~remainder;
}

std::string seal(const FileType &type, std::string_view payload) {
  Header header{{}, type.version, checksum(payload), payload.size()};
  type.magic.copy(header.magic, sizeof header.magic);
  return std::string(reinterpret_cast<const char *>(&header), sizeof header).append(payload);
}

Result<Unsealed> unseal(const FileType &type, std::string_view bytes) {
  std::string noun(type.noun);
  if (!bytes.starts_with(type.magic))
    return Error("this is not a Nereid " + noun);
  Header header{};
  if (bytes.size() < sizeof header)
    return damaged(type, "it ends inside its header");
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.version > type.version)
    return Error("the " + noun + " has format version " + std::to_string(header.version) +
                 ", and this runtime reads up to version " + std::to_string(type.version) +
                 "; use a newer Nereid");
  bytes.remove_prefix(sizeof header);
  if (header.version == 0)
    return damaged(type, "it has no version");
  if (bytes.size() != header.payloadBytes)
    return damaged(type, "its contents have " + std::to_string(bytes.size()) +
                             " bytes instead of " + std::to_string(header.payloadBytes));
  if (checksum(bytes) != header.checksum)
    return damaged(type, "its checksum does not match");
  return Unsealed{header.version, bytes};
}

Error damaged(const FileType &type, const std::string &detail) {
  return Error("the " + std::string(type.noun) + " is damaged: " + detail);
}

void Writer::putNumber(uint64_t value) {
  for (; value >= 0x80; value >>= 7)
    bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

void Writer::put(const std::string &text) {
  putNumber(text.size());
  bytes += text;
}

void Reader::fail() {
  hasFailed = true;
  rest = {};
}

uint64_t Reader::getNumber(uint64_t limit) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    auto byte = static_cast<uint8_t>(rest.front());
    rest.remove_prefix(1);
    uint64_t digit = byte & 0x7FU;
    value |= digit << shift;
    if (value > limit || digit << shift >> shift != digit)
      break;
    if (byte < 0x80)
      return value;
  }
  fail();
  return 0;
}

std::string_view Reader::getBytes() {
  uint64_t size = getNumber(UINT64_MAX);
  if (size > rest.size()) {
    fail();
    return {};
  }
  std::string_view bytes = rest.substr(0, size);
  rest.remove_prefix(size);
  return bytes;
}

} // namespace nereid::encoding
