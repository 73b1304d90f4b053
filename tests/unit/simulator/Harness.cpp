#include "tests/unit/simulator/Harness.h"

#include <bit>
#include <sstream>

namespace nereid::simulator::test {
namespace {

/// Intrinsics need no declaration.
std::string makeModule(const Kernel &kernel, bool isNvidia, std::string_view body) {
  std::string text =
      std::string("target datalayout = \"e-p3:32:32-p5:32:32-p8:128:128\"\n") + kernel.globals +
      "\n@s = external addrspace(3) global [0 x i8], align 1024\n"
      "define void @k(ptr addrspace(1) %in, ptr addrspace(1) %out, ptr byval([128 x i8]) %map) " +
      kernel.attributes + " !dbg !3 {\nentry:\n" +
      (isNvidia ? "%t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()\n"
                  "%p = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()\n"
                : "%t = call i32 @llvm.amdgcn.workitem.id.x()\n"
                  "%p = call i32 @llvm.amdgcn.workgroup.id.x()\n") +
      "%from = getelementptr i32, ptr addrspace(1) %in, i32 %t\n"
      "%x = load i32, ptr addrspace(1) %from\n"
      "%to = getelementptr i32, ptr addrspace(1) %out, i32 %t\n"
      "%mine = getelementptr i32, ptr addrspace(3) @s, i32 %t\n";
  std::istringstream lines{std::string(body)};
  for (std::string line; std::getline(lines, line); text += line + "\n") {
    size_t mark = line.rfind("; ");
    if (mark != std::string::npos &&
        line.find_first_not_of("0123456789", mark + 2) == std::string::npos)
      line = line.substr(0, mark) + ", !dbg !DILocation(line: " + line.substr(mark + 2) +
             ", column: 5, scope: !3)";
  }
  return text + R"(ret void
}
!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!0}
!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !2, emissionKind: LineTablesOnly)
!2 = !DIFile(filename: "kernel.py", directory: "")
!3 = distinct !DISubprogram(name: "k", file: !2, type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition, unit: !1)
)";
}

} // namespace

std::optional<Fault> Kernel::run(std::string_view body) {
  const Target &chip = **findTarget(target);
  KernelImage image{.name = "k", .threads = threads, .sharedBytes = sharedBytes};
  Result<Program> program = Program::create(makeModule(*this, chip.isNvidia(), body), image, chip);
  if (!program) {
    const std::string &message = program.error().message();
    bool located = message.starts_with("kernel.py:");
    return Fault{Fault::Kind::Unsupported, "kernel.py",
                 located ? static_cast<unsigned>(std::stoul(message.substr(10))) : 0, 5, message};
  }
  void *inAddress = in.data(), *outAddress = out.data();
  const void *parameters[] = {&inAddress, &outAddress, &map};
  Allocation allocations[] = {{inAddress, in.size() * 4, "in"},
                              {outAddress, out.size() * 4, "out"}};
  return program->launch({{programs, 1, 1}, parameters, allocations});
}

testing::AssertionResult Kernel::runs(std::string_view body) {
  std::optional<Fault> fault = run(body);
  return fault ? testing::AssertionFailure() << fault->text() : testing::AssertionSuccess();
}

testing::AssertionResult Kernel::faults(std::string_view body, Fault::Kind kind, unsigned line,
                                        std::string_view words) {
  std::optional<Fault> fault = run(body);
  if (!fault)
    return testing::AssertionFailure() << "the kernel ran";
  if (fault->kind != kind || fault->line != line || fault->text().find(words) == std::string::npos)
    return testing::AssertionFailure() << "another fault: " << fault->text();
  return testing::AssertionSuccess();
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

std::string ptx(std::string_view text, const std::vector<std::string> &arguments, unsigned line) {
  std::string constraints, list;
  for (const std::string &argument : arguments) {
    constraints += "r,";
    list += (list.empty() ? "" : ", ") + argument;
  }
  return "call void asm sideeffect \"" + std::string(text) + "\", \"" + constraints +
         "~{memory}\"(" + list + ") ; " + std::to_string(line) + "\n";
}

uint32_t halfOf(int value) {
  auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  return value == 0 ? 0 : (bits >> 16 & 0x8000) | (((bits & 0x7FFFFFFF) >> 13) - (112 << 10));
}

} // namespace nereid::simulator::test
