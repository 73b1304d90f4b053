// Runs LLVM IR from any compiler in the simulator:
//   run_module MODULE KERNEL TARGET THREADS SHARED_BYTES COLUMNS ROWS ARGUMENT...
// An argument is the bits of a scalar, `@FILE` for an array that is updated in place, or
// `@FILE,ELEMENT_BYTES,WIDTH,HEIGHT,BOX_WIDTH,BOX_HEIGHT,SWIZZLE_BYTES` for a tensor map of one.
#include "compiler/simulator/Simulator.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/raw_ostream.h>

#include <cstring>
#include <deque>

using namespace nereid;
using namespace nereid::simulator;

namespace {

uint64_t number(llvm::StringRef text) { return std::strtoull(text.str().c_str(), nullptr, 10); }

class Arguments {
public:
  Status add(llvm::StringRef text) {
    TensorMap &value = values.emplace_back();
    parameters.push_back(&value);
    uint64_t bits = number(text);
    llvm::SmallVector<llvm::StringRef> parts;
    if (text.consume_front("@")) {
      text.split(parts, ',');
      auto file = llvm::WriteThroughMemoryBuffer::getFile(parts[0]);
      if (!file)
        return Error("cannot open " + parts[0].str());
      allocations.push_back({(*file)->getBufferStart(), (*file)->getBufferSize(), parts[0].str()});
      files.push_back(std::move(*file));
      bits = reinterpret_cast<uintptr_t>(allocations.back().base);
    }
    std::memcpy(value.bytes.data(), &bits, sizeof bits);
    if (parts.size() != 7)
      return {};
    auto at = [&](size_t index) { return static_cast<uint32_t>(number(parts[index])); };
    Result<TensorMap> map =
        encodeTensorMap(allocations.back().base, at(1), std::array<uint64_t, 2>{at(2), at(3)},
                        std::array{uint64_t{at(1)} * at(2)}, std::array{at(4), at(5)}, at(6));
    if (!map)
      return map.error();
    value = *map;
    return {};
  }

  std::vector<const void *> parameters;
  std::vector<Allocation> allocations;

private:
  std::deque<TensorMap> values;
  std::vector<std::unique_ptr<llvm::WriteThroughMemoryBuffer>> files;
};

Status run(std::span<char *> words) {
  constexpr size_t kFixedWords = 7;
  if (words.size() < kFixedWords)
    return Error("too few arguments");
  auto at = [&](size_t index) { return static_cast<uint32_t>(number(words[index])); };
  auto module = llvm::MemoryBuffer::getFile(words[0]);
  Result<const Target *> target = findTarget(words[2]);
  if (!module || !target)
    return Error("no such module or target");
  KernelImage image{.name = words[1], .threads = at(3), .sharedBytes = at(4)};
  Result<Program> program = Program::create((*module)->getBuffer(), image, **target);
  if (!program)
    return program.error();
  Arguments arguments;
  for (const char *word : words.subspan(kFixedWords))
    if (Status status = arguments.add(word); !status)
      return status;
  if (std::optional<Fault> fault =
          program->launch({{at(5), at(6), 1}, arguments.parameters, arguments.allocations}))
    return Error(fault->text());
  return {};
}

} // namespace

int main(int count, char **words) {
  Status status = run(std::span(words, count).subspan(1));
  if (!status)
    llvm::errs() << status.error().message() << "\n";
  return status ? 0 : 1;
}
