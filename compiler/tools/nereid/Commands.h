// The commands, and what they share.
#pragma once

#include "compiler/tools/nereid/CommandLine.h"

namespace nereid::cli {

Status compile(const CommandLine &line);
Status bundle(const CommandLine &line);
Status list(const CommandLine &line);
Status devices(const CommandLine &line);
Status run(const CommandLine &line);
Status bench(const CommandLine &line);
Status check(const CommandLine &line);
Status report(const CommandLine &line);
Status mask(const CommandLine &line);
Status bundleAttention(const CommandLine &line);

void print(std::string_view text);
/// One line on the standard error stream.
void say(std::string_view text);
/// Shows each warning once, however many compiles give it.
void showWarnings(std::span<const SourceRemark> remarks);
/// The line's options, with warnings and what kernels print going to the terminal.
ModuleOptions terminalOptions(const CommandLine &line);
/// For a command that tunes nothing, to which a tuning file that is missing can only be a mistake.
Status checkTuningFileExists(const CommandLine &line);

} // namespace nereid::cli
