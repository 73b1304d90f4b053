#include "compiler/jit/Code.h"

#include "compiler/frontend/Lower.h"
#include "runtime/bundle/BundleFormat.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/DataExtractor.h>
#include <llvm/Support/LEB128.h>
#include <llvm/Support/MathExtras.h>
#include <llvm/Support/raw_ostream.h>

#include <link.h>

namespace nereid::jit {
namespace {

using frontend::SignatureEntry;

std::string readBuildId(const dl_phdr_info &object, const ElfW(Phdr) & segment) {
  const char *place = std::bit_cast<const char *>(object.dlpi_addr + segment.p_vaddr);
  for (const char *end = place + segment.p_memsz; place + sizeof(ElfW(Nhdr)) <= end;) {
    const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(place);
    const char *value = place + sizeof(*note) + llvm::alignTo(note->n_namesz, 4);
    place = value + llvm::alignTo(note->n_descsz, 4);
    if (note->n_type == NT_GNU_BUILD_ID && place <= end)
      return llvm::toHex(llvm::StringRef(value, note->n_descsz));
  }
  return "";
}

/// The linker's hash of the binary that holds the compiler; empty if it has none.
const std::string &buildId() {
  static const std::string id = [] {
    std::string found;
    auto visit = [](dl_phdr_info *object, size_t, void *result) {
      std::span segments(object->dlpi_phdr, object->dlpi_phnum);
      uintptr_t here = reinterpret_cast<uintptr_t>(&readBuildId) - object->dlpi_addr;
      if (llvm::none_of(segments, [&](const ElfW(Phdr) & segment) {
            return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
          }))
        return 0;
      for (const ElfW(Phdr) &segment : segments)
        if (segment.p_type == PT_NOTE)
          *static_cast<std::string *>(result) += readBuildId(*object, segment);
      return 1;
    };
    dl_iterate_phdr(visit, &found);
    return found;
  }();
  return id;
}

void collectFunctions(std::span<const SignatureEntry> entries,
                      std::vector<const SignatureEntry *> &functions) {
  for (const SignatureEntry &entry : entries) {
    if (entry.kind == SignatureEntry::Kind::Function)
      functions.push_back(&entry);
    collectFunctions(entry.elements, functions);
  }
}

std::vector<const SignatureEntry *> functionsOf(const Request &request) {
  std::vector<const SignatureEntry *> functions;
  collectFunctions(request.signature.entries, functions);
  return functions;
}

std::string describe(const Request &request) {
  const auto &[target, numWarps, numStages, maxRegisters, speculate, reassociate, fuse, optimize,
               cooperative, dependent, pinned, merge, keepText, keepBitcode] = request.options;
  std::string text;
  llvm::raw_string_ostream(text) << request.kernel << '(' << request.signature.str() << ")\n"
                                 << target->name << ' ' << numWarps << ' ' << numStages << ' '
                                 << maxRegisters << ' ' << speculate << reassociate << fuse
                                 << optimize << cooperative << dependent << pinned << merge
                                 << keepText << keepBitcode << static_cast<int>(request.paths)
                                 << '\n';
  return text;
}

} // namespace

Options withDefaults(Options options) {
  if (options.numWarps == 0)
    options.numWarps = CompileOptions().numWarps;
  return options;
}

CompileOptions toCompileOptions(const Options &options, const Target &target) {
  return {.target = &target,
          .numWarps = withDefaults(options).numWarps,
          .numStages = options.numStages,
          .maxRegisters = options.maxRegisters,
          .reassociate = options.reassociate,
          .fuse = options.fuse,
          .optimize = options.optimize,
          .cooperative = options.cooperative,
          .dependent = options.dependent,
          .pinned = options.pinned,
          .merge = options.merge};
}

Options toOptions(const CompileOptions &options) {
  return {options.numWarps, options.numStages, options.maxRegisters, options.reassociate,
          options.fuse,     options.optimize,  options.cooperative,  options.dependent,
          options.pinned,   options.merge};
}

std::string localKey(const Request &request) {
  std::string key = describe(request);
  for (const SignatureEntry *function : functionsOf(request))
    key += llvm::utohexstr(reinterpret_cast<uintptr_t>(function->module.get())) + "\n";
  return key;
}

Result<std::string> cacheKey(const frontend::SourceModule &source, const Request &request) {
  if (buildId().empty())
    return Error("the compiler was linked without a build id", Error::Kind::Internal);
  Result<std::string> lowering = frontend::describeLowering(
      source, request.kernel, request.signature, *request.options.target, request.options.numWarps);
  if (!lowering)
    return lowering;
  return buildId() + "\n" + describe(request) + *lowering;
}

std::string serialize(const Code &code) {
  std::string bytes;
  llvm::raw_string_ostream out(bytes);
  auto text = [&](std::string_view value) {
    llvm::encodeULEB128(value.size(), out);
    out << value;
  };
  text(writeImage(*code.image));
  text(code.bitcode);
  llvm::encodeULEB128(code.effects.reads, out);
  llvm::encodeULEB128(code.effects.writes, out);
  for (const Remark &remark : code.remarks) {
    llvm::encodeULEB128(static_cast<unsigned>(remark.kind), out);
    text(remark.file);
    llvm::encodeULEB128(remark.line, out);
    llvm::encodeULEB128(remark.column, out);
    text(remark.message);
  }
  return bytes;
}

std::optional<Code> deserialize(const Request &request, std::string_view bytes) {
  llvm::DataExtractor in(llvm::StringRef(bytes), /*IsLittleEndian=*/true, sizeof(void *));
  llvm::DataExtractor::Cursor cursor(0);
  auto number = [&] { return static_cast<unsigned>(in.getULEB128(cursor)); };
  auto text = [&] { return in.getBytes(cursor, number()).str(); };
  Result<KernelImage> image = readImage(text());
  Code code{request, nullptr, {}, text(), {in.getULEB128(cursor), in.getULEB128(cursor)}};
  while (cursor && !in.eof(cursor))
    code.remarks.push_back(
        {static_cast<Remark::Kind>(number()), text(), number(), number(), text()});
  if (llvm::errorToBool(cursor.takeError()) || !image)
    return std::nullopt;
  code.image = std::make_shared<KernelImage>(std::move(*image));
  return code;
}

} // namespace nereid::jit
