// Just enough of ELF to find the sections of a cubin or a code object. Like the drivers, it is
// given no size and trusts the header.
#pragma once

#include <cstring>
#include <elf.h>
#include <map>
#include <string_view>

namespace standin {

template <class T>
T readAt(const void *bytes, size_t offset) {
  T value;
  std::memcpy(&value, static_cast<const char *>(bytes) + offset, sizeof value);
  return value;
}

inline bool isElf(const void *image) {
  return std::strncmp(static_cast<const char *>(image), ELFMAG, SELFMAG) == 0;
}

inline std::map<std::string_view, std::string_view> readSections(const void *image) {
  const auto *bytes = static_cast<const char *>(image);
  auto header = readAt<Elf64_Ehdr>(image, 0);
  auto section = [&](size_t i) {
    return readAt<Elf64_Shdr>(image, header.e_shoff + i * header.e_shentsize);
  };
  const char *names = bytes + section(header.e_shstrndx).sh_offset;
  std::map<std::string_view, std::string_view> sections;
  for (size_t i = 0; i < header.e_shnum; ++i)
    if (section(i).sh_type != SHT_NOBITS)
      sections[names + section(i).sh_name] = {bytes + section(i).sh_offset, section(i).sh_size};
  return sections;
}

} // namespace standin
