#include "tests/standin/CodeObject.h"

#include <llvm/BinaryFormat/MsgPackDocument.h>

#include "tests/standin/Elf.h"

namespace standin {
namespace {

using llvm::msgpack::DocNode;

std::string_view findMetadata(std::string_view notes) {
  constexpr uint32_t kMetadataNote = 32;
  auto padded = [](size_t bytes) { return (bytes + 3) / 4 * 4; };
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    auto note = readAt<Elf64_Nhdr>(notes.data(), 0);
    notes.remove_prefix(sizeof note + padded(note.n_namesz));
    if (note.n_type == kMetadataNote)
      return notes.substr(0, note.n_descsz);
    notes.remove_prefix(padded(note.n_descsz));
  }
  return {};
}

DocNode &field(DocNode &map, llvm::StringRef key) { return map.getMap(/*Convert=*/true)[key]; }

uint32_t number(DocNode &node) { return node.isEmpty() ? 0 : node.getUInt(); }

std::string text(DocNode &node) { return node.isEmpty() ? "" : node.getString().str(); }

std::optional<Kernel> readKernel(DocNode &node, std::string_view symbols) {
  Kernel kernel{.name = text(field(node, ".name")),
                .maxThreads = number(field(node, ".max_flat_workgroup_size")),
                .fixedSharedBytes = number(field(node, ".group_segment_fixed_size")),
                .waveSize = number(field(node, ".wavefront_size")),
                .registers = number(field(node, ".vgpr_count")),
                .scratchBytes = number(field(node, ".private_segment_fixed_size")),
                .isMachineCode = true};
  if (symbols.find(text(field(node, ".symbol")) + '\0') == std::string_view::npos)
    return std::nullopt;
  if (DocNode &sizes = field(node, ".reqd_workgroup_size"); !sizes.isEmpty())
    kernel.requiredThreads = number(sizes.getArray()[0]);
  for (DocNode &argument : field(node, ".args").getArray(/*Convert=*/true)) {
    std::string kind = text(field(argument, ".value_kind"));
    if (kind == "hidden_hostcall_buffer" || kind == "hidden_printf_buffer")
      return std::nullopt;
    if (!kind.starts_with("hidden_"))
      kernel.parameters.push_back({number(field(argument, ".offset")),
                                   number(field(argument, ".size")), kind == "global_buffer"});
  }
  return kernel;
}

} // namespace

std::optional<CodeObject> readCodeObject(const void *image) {
  if (!isElf(image))
    return std::nullopt;
  auto header = readAt<Elf64_Ehdr>(image, 0);
  if (header.e_machine != EM_AMDGPU || header.e_type != ET_DYN)
    return std::nullopt;
  auto sections = readSections(image);
  llvm::msgpack::Document document;
  if (!document.readFromBlob(findMetadata(sections[".note"]), /*Multi=*/false))
    return std::nullopt;

  std::string triple = text(field(document.getRoot(), "amdhsa.target"));
  constexpr std::string_view kPrefix = "amdgcn-amd-amdhsa--";
  if (!triple.starts_with(kPrefix))
    return std::nullopt;
  CodeObject object{header.e_ident[EI_ABIVERSION] + 2, triple.substr(kPrefix.size())};
  for (DocNode &node : field(document.getRoot(), "amdhsa.kernels").getArray(/*Convert=*/true)) {
    std::optional<Kernel> kernel = readKernel(node, sections[".dynstr"]);
    if (!kernel)
      return std::nullopt;
    object.kernels.push_back(std::move(*kernel));
  }
  return object;
}

} // namespace standin
