// The `nereid` program. docs/cli.md describes it.
#include "compiler/tools/nereid/Commands.h"
#include "compiler/tools/nereid/Text.h"

#include <cstdio>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <unistd.h>

namespace nereid::cli {

void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

void say(std::string_view text) {
  std::fflush(stdout);
  std::string line = concat(text, "\n");
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void showWarnings(std::span<const SourceRemark> remarks) {
  static std::mutex mutex;
  static std::set<std::string> shown;
  std::scoped_lock lock(mutex);
  for (const SourceRemark &remark : remarks)
    if (remark.kind == SourceRemark::Kind::Warning && shown.insert(remark.rendered).second)
      say(remark.rendered);
}

ModuleOptions terminalOptions(const CommandLine &line) {
  ModuleOptions options = line.module;
  options.onCompile = [](const CompileEvent &event) { showWarnings(event.remarks); };
  options.onPrint = print;
  return options;
}

Status checkTuningFileExists(const CommandLine &line) {
  const std::string &path = line.module.tuningFile;
  if (std::error_code error; !path.empty() && !std::filesystem::exists(path, error))
    return Error("there is no tuning file '" + path + "'");
  return {};
}

namespace {

enum ExitStatus : uint8_t { kSuccess, kFailure, kWrongUsage };

Status execute(const CommandLine &line) {
  const std::map<std::string, Status (*)(const CommandLine &)> commands = {
      {"compile", compile}, {"bundle", bundle},
      {"list", list},       {"devices", devices},
      {"run", run},         {"bench", bench},
      {"check", check},     {"report", report},
      {"mask", mask},       {"attention", bundleAttention}};
  if (line.wantsHelp)
    print(usage(line.command));
  else if (Status status = commands.at(line.command)(line); !status)
    return status;
  if (std::fflush(stdout) != 0 || std::ferror(stdout))
    return Error("cannot write to the standard output");
  return {};
}

ExitStatus main(std::span<const std::string> words) {
  std::string first = words.empty() ? "" : words.front();
  if (first == "--help" || first == "-h" || first == "help") {
    print(usage(words.size() > 1 ? words[1] : ""));
    return kSuccess;
  }
  if (first == "--version") {
    print(concat("nereid ", version(), "\n"));
    return kSuccess;
  }
  Result<CommandLine> line = parseCommandLine(words);
  if (!line) {
    say(concat("nereid: error: ", line.error().message(), "\n\n", trim(usage(first))));
    return kWrongUsage;
  }
  Status status = execute(*line);
  if (status)
    return kSuccess;
  const std::string &message = status.error().message();
  bool isLocated = message.find(": error: ") < message.find('\n');
  say(isLocated ? message : "nereid: error: " + message);
  return kFailure;
}

} // namespace
} // namespace nereid::cli

int main(int argc, char **argv) {
  std::set_new_handler([] {
    std::fputs("nereid: error: out of memory\n", stderr);
    ::_exit(nereid::cli::kFailure);
  });
  return nereid::cli::main(std::vector<std::string>(argv + 1, argv + argc));
}
