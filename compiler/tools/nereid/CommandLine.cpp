#include "compiler/tools/nereid/CommandLine.h"

#include "compiler/tools/nereid/Text.h"

#include <map>
#include <set>

namespace nereid::cli {
namespace {

enum Commands : uint16_t {
  Compile = 1 << 0,
  Run = 1 << 1,
  Check = 1 << 2,
  Bench = 1 << 3,
  Report = 1 << 4,
  List = 1 << 5,
  Devices = 1 << 6,
  Bundle = 1 << 7,
  Mask = 1 << 8,
  Attention = 1 << 9,
  Variants = Mask | Attention,
  Launching = Run | Check | Bench,
  Compiling = Compile | Report | Launching,
};

struct Command {
  std::string_view name;
  Commands bit;
  std::string_view synopsis;
  std::string_view summary;
};

constexpr Command kCommands[] = {
    {"compile", Compile, "FILE -n KERNEL -s SIGNATURE --target T[,T...]",
     "compile a kernel; needs no GPU"},
    {"run", Run, "FILE|BUNDLE -n KERNEL --grid X[,Y[,Z]] NAME=VALUE...",
     "run a kernel on the first GPU, or in the simulator"},
    {"check", Check, "FILE|BUNDLE -n KERNEL --grid X[,Y[,Z]] NAME=VALUE...",
     "simulate a kernel on every target and compare the results"},
    {"bench", Bench, "FILE|BUNDLE -n KERNEL --grid X[,Y[,Z]] NAME=VALUE...",
     "time a kernel on a GPU, tuning it if it asks to be"},
    {"report", Report, "FILE -n KERNEL -s SIGNATURE --target T[,T...]",
     "show resources, occupancy, and what was or was not optimised"},
    {"list", List, "FILE", "list a file's kernels and their parameters"},
    {"bundle", Bundle, "BUNDLE...", "list or merge bundles, and generate their launchers"},
    {"mask", Mask, "FILE [extra=(VALUE,...)]...",
     "draw the blocks that an attention variant skips"},
    {"attention", Attention, "[FILE [extra=(VALUE,...)]]... --target T[,T...] -o OUT",
     "compile an attention variant into a bundle"},
    {"devices", Devices, "", "list the GPUs of both vendors"},
};

/// Options before the first `-n` or `-s` hold for every selection; those after a `-n` hold for its
/// signatures, and those after a `-s` for that signature alone.
struct Parser {
  CommandLine line;
  Options everywhere, forKernel;
  size_t scope = 0; ///< How many `-n` and `-s` there have been.
  /// The values so far of the options that take only one, by name and scope.
  std::map<std::pair<std::string_view, size_t>, std::string> given;

  Selection &last() { return line.selections.back(); }

  bool name(const std::string &kernel) {
    ++scope;
    if (!last().kernel.empty())
      line.selections.push_back({"", std::nullopt, forKernel = everywhere});
    for (Selection &selection : line.selections)
      if (selection.kernel.empty())
        selection.kernel = kernel;
    return !kernel.empty();
  }

  bool signature(const std::string &text) {
    ++scope;
    if (last().signature)
      line.selections.push_back({last().kernel, std::nullopt, forKernel});
    last().signature = text;
    return true;
  }

  template <class T>
  bool option(T Options::*field, T value) {
    last().options.*field = value;
    if (!last().signature)
      forKernel.*field = value;
    if (!last().signature && last().kernel.empty())
      everywhere.*field = value;
    return true;
  }

  bool count(unsigned Options::*field, const std::string &text) {
    std::optional<unsigned> number = parseNumber<unsigned>(text);
    return number && *number > 0 && option(field, *number);
  }
};

bool addPair(std::vector<Pair> &pairs, const std::string &text) {
  size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos)
    return false;
  pairs.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  return true;
}

template <auto Field>
bool setText(Parser &parser, const std::string &value) {
  parser.line.*Field = value;
  return !value.empty();
}

template <auto Field>
bool setFlag(Parser &parser, const std::string &) {
  return parser.line.*Field = true;
}

template <auto Field, class T>
bool setNumber(Parser &parser, const std::string &value) {
  std::optional<T> number = parseNumber<T>(value);
  parser.line.*Field = number.value_or(0);
  return number && *number >= 0;
}

/// One positive number for both sides, or one for each.
bool readSides(VariantOptions::Sides &sides, const std::string &value) {
  std::vector<std::string> parts = splitList(value);
  if (parts.empty() || parts.size() > 2)
    return false;
  sides = {parseNumber<unsigned>(parts.front()).value_or(0),
           parseNumber<unsigned>(parts.back()).value_or(0)};
  return sides[0] > 0 && sides[1] > 0;
}

bool readPath(std::vector<unsigned> &path, const std::string &value) {
  for (const std::string &part : splitList(value)) {
    std::optional<unsigned> index = parseNumber<unsigned>(part);
    if (!index)
      return false;
    path.push_back(*index);
  }
  return path.size() >= 2;
}

template <auto Field>
bool setSides(Parser &parser, const std::string &value) {
  return readSides(parser.line.variant.*Field, value);
}

template <auto Field>
bool setIndex(Parser &parser, const std::string &value) {
  std::optional<uint16_t> number = parseNumber<uint16_t>(value);
  parser.line.variant.*Field = number.value_or(0);
  return number.has_value();
}

template <auto Field>
bool setType(Parser &parser, const std::string &value) {
  std::optional<ScalarType> type = parseScalarType(value);
  parser.line.variant.*Field = type.value_or(ScalarType::BF16);
  return type.has_value();
}

/// How many different values an option takes.
enum Count : uint8_t { One, OnePerSelection, Many };

struct Flag {
  std::string_view shortName, longName;
  std::string_view value; ///< Empty if it takes none.
  unsigned commands;
  std::string_view help;
  bool (*apply)(Parser &, const std::string &);
  Count count = One;
};

using Text = const std::string &;
using Line = CommandLine;

// clang-format off
constexpr Flag kFlags[] = {
  {"-n", "--kernel", "KERNEL", Compiling, "the jit function; a bundle may have several",
   [](Parser &p, Text v) { return p.name(v); }, Many},
  {"-s", "--signature", "SIGNATURE", Compile | Report, "such as '*fp16:16, i32, 128'; a bundle may have several",
   [](Parser &p, Text v) { return p.signature(v); }, Many},
  {"-t", "--target", "T[,T...]", Compile | Report | Run | Check | Variants, "such as sm_90a or gfx942, or 'all'",
   [](Parser &p, Text v) {
     for (const std::string &name : v == "all" ? targetNames() : splitList(v))
       p.line.targets.push_back(name);
     return !v.empty();
   }, Many},
  {"-w", "--num-warps", "N", Compiling, "waves in a program (4)",
   [](Parser &p, Text v) { return p.count(&Options::numWarps, v); }, OnePerSelection},
  {"", "--num-stages", "N", Compiling, "depth of the load pipeline",
   [](Parser &p, Text v) { return p.count(&Options::numStages, v == "0" ? "1" : v); }, OnePerSelection},
  {"", "--max-registers", "N", Compiling, "the most registers for a thread",
   [](Parser &p, Text v) { return p.count(&Options::maxRegisters, v); }, OnePerSelection},
  {"", "--pin-schedule", "", Compiling, "take the waves and the stages as given, and not as hints",
   [](Parser &p, Text) { return p.option(&Options::pinned, true); }},
  {"", "--no-merge-programs", "", Compiling, "give each program a block of its own",
   [](Parser &p, Text) { return p.option(&Options::merge, false); }},
  {"", "--launch-pdl", "", Compiling, "let a launch start before the last has ended; see gdc_wait",
   [](Parser &p, Text) { return p.option(&Options::dependent, true); }},
  {"", "--no-reassociate", "", Compiling, "make no rewrite that changes how floats round",
   [](Parser &p, Text) { return p.option(&Options::reassociate, false); }},
  {"", "--no-fp-fusion", "", Compiling, "nor fuse a multiplication with an addition",
   [](Parser &p, Text) { return p.option(&Options::fuse, false); }},
  {"", "--no-optimize", "", Compiling, "run only the passes that every kernel needs",
   [](Parser &p, Text) { return p.option(&Options::optimize, false); }},
  {"-I", "--include", "DIR", Compiling | List | Variants, "a folder to search for imports",
   [](Parser &p, Text v) { p.line.module.includeDirs.push_back(v); return true; }, Many},
  {"-D", "--define", "NAME=VALUE", Compiling | List | Variants, "a global that only running Python could give",
   [](Parser &p, Text v) { return addPair(p.line.module.defines, v); }, Many},
  {"", "--triton-version", "VERSION", Compiling | List | Variants, "the release whose language the file is in, from 3.6 to 3.9 (3.6)",
   [](Parser &p, Text v) { p.line.module.tritonVersion = v; return !v.empty(); }},
  {"", "--tuning", "FILE", Compile | Report | Run | Bench, "where the autotuner's choices are kept",
   [](Parser &p, Text v) { p.line.module.tuningFile = v; return !v.empty(); }},
  {"", "--from", "RECORD", Compile, "in place of FILE and -s: all that 'nereid-python --record' saw, or each -n of it", setText<&Line::record>},
  {"", "--emit", "tile|wave|llvm|asm|binary|bundle", Compile, "what to write (asm)",
   [](Parser &p, Text v) {
     p.line.emit = v;
     return v == "tile" || v == "wave" || v == "llvm" || v == "asm" || v == "binary" || v == "bundle";
   }},
  {"-o", "--output", "OUT", Compile | Report | Bundle | Attention, "the file to write", setText<&Line::output>},
  {"", "--depfile", "FILE", Compile, "write the files that OUT depends on, for Make or Ninja", setText<&Line::depfile>},
  {"", "--ptx-only", "", Compile | Attention, "put no cubins in a bundle, even if ptxas is there", setFlag<&Line::ptxOnly>},
  {"", "--with-ir", "", Compile | Attention, "add the IR with which the simulator runs a bundle", setFlag<&Line::withIr>},
  {"", "--strip", "", Bundle, "leave out the simulator's IR", setFlag<&Line::strip>},
  {"", "--header", "FILE", Compile | Bundle, "write a bundle's typed C and C++ launchers", setText<&Line::header>},
  {"", "--source", "FILE", Compile | Bundle, "write a C file that embeds the bundle", setText<&Line::source>},
  {"", "--bundle-name", "NAME", Compile | Bundle, "the launchers' prefix (the header's name)", setText<&Line::bundleName>},
  {"-g", "--grid", "X[,Y[,Z]]", Launching, "numbers, or expressions such as 'cdiv(n, BLOCK)'", setText<&Line::grid>},
  {"", "--save", "NAME=OUT.npy", Launching, "write an array after the run",
   [](Parser &p, Text v) { return addPair(p.line.saves, v) && !p.line.saves.back().second.empty(); }, Many},
  {"", "--seed", "N", Launching, "for randn and rand (0)", setNumber<&Line::seed, unsigned>},
  {"", "--rtol", "X", Check, "relative tolerance (by the array's type)", setNumber<&Line::relativeTolerance, double>},
  {"", "--atol", "X", Check, "absolute tolerance (rtol times the array's RMS)", setNumber<&Line::absoluteTolerance, double>},
  {"", "--strict", "", Check, "fail on a warning too", setFlag<&Line::strict>},
  {"", "--json", "", Report | Bench, "write JSON", setFlag<&Line::json>},
  {"", "--svg", "FILE", Report, "draw which lane holds which element of a tile", setText<&Line::svg>},
  {"", "--line", "N", Report, "the source line of the tile to draw (the largest tile)",
   [](Parser &p, Text v) { return setNumber<&Line::layoutLine, unsigned>(p, v) && p.line.layoutLine > 0; }},
  {"", "--length", "Q[,K]", Mask, "how many queries and keys (2048)", setSides<&VariantOptions::lengths>},
  {"", "--block", "Q[,K]", Mask, "the sides of a block (128)", setSides<&VariantOptions::block>},
  {"", "--batch", "N", Mask, "the batch entry to draw (0)", setIndex<&VariantOptions::batch>},
  {"", "--head", "N", Mask, "the head to draw (0)", setIndex<&VariantOptions::head>},
  {"", "--svg", "FILE", Mask, "also draw it as a picture", setText<&Line::svg>},
  {"", "--dtype", "TYPE", Attention, "of the queries: bf16 (the default), fp16, fp8e4nv or fp8e4b8", setType<&VariantOptions::type>},
  {"", "--kv-dtype", "TYPE", Attention, "of the keys and values, if it differs", setType<&VariantOptions::cacheType>},
  {"", "--head-size", "D[,DV]", Attention, "of the queries and keys, and of the values (128); a bundle may have several",
   [](Parser &p, Text v) { return readSides(p.line.variant.headSizes.emplace_back(), v); }, Many},
  {"", "--backward", "", Attention, "add the log-sum-exp and the backward pass",
   [](Parser &p, Text) { return p.line.variant.withBackward = true; }},
  {"", "--gradient", "FILE,PLACE", Attention, "as --backward, with the gradient of that extra; both count from 0",
   [](Parser &p, Text v) { return p.line.variant.withBackward = readPath(p.line.variant.gradients.emplace_back(), v); }, Many},
  {"", "--unordered", "", Attention, "as --backward, with the pass that is not deterministic too",
   [](Parser &p, Text) { return p.line.variant.withBackward = p.line.variant.withOnePass = true; }},
  {"", "--packed", "", Attention, "take packed sequences in place of a batch",
   [](Parser &p, Text) { return p.line.variant.isPacked = true; }},
  {"", "--page-size", "N", Attention, "add decoding over pages of this many tokens",
   [](Parser &p, Text v) { return setIndex<&VariantOptions::pageSize>(p, v) && p.line.variant.pageSize > 0; }},
  {"", "--serve", "", Attention, "add the serving step over those pages",
   [](Parser &p, Text) { return p.line.variant.withServing = true; }},
  {"-h", "--help", "", ~0U, "show this", setFlag<&Line::wantsHelp>},
};
// clang-format on

const Command *findCommand(std::string_view name) {
  const auto *found = std::ranges::find(kCommands, name, &Command::name);
  return found == std::end(kCommands) ? nullptr : found;
}

/// Reads the flag at `words[index]`, and leaves `index` on the last word that it used.
Status readFlag(Parser &parser, const Command &command, std::span<const std::string> words,
                size_t &index) {
  const std::string &word = words[index];
  bool isLong = word.starts_with("--");
  std::string name = word.substr(0, isLong ? word.find('=') : 2);
  const auto *flag = std::ranges::find_if(kFlags, [&](const Flag &each) {
    return (isLong ? each.longName : each.shortName) == name && (each.commands & command.bit) != 0;
  });
  if (flag == std::end(kFlags))
    return Error("'" + std::string(command.name) + "' has no option '" + name + "'");
  std::string value;
  if (name.size() < word.size()) {
    if (flag->value.empty())
      return Error("'" + name + "' takes no value");
    value = word.substr(name.size() + isLong);
  } else if (!flag->value.empty()) {
    if (++index == words.size())
      return Error("'" + name + "' needs a value: " + std::string(flag->value));
    value = words[index];
  }
  if (!flag->apply(parser, value))
    return Error("'" + name + "' takes " + std::string(flag->value) + ", not '" + value + "'");
  if (flag->count == Many)
    return {};
  const std::string &first =
      parser.given.try_emplace({flag->longName, flag->count == One ? 0 : parser.scope}, value)
          .first->second;
  if (first != value)
    return Error(
        concat("'", flag->longName, "' is given twice, as '", first, "' and as '", value, "'"));
  return {};
}

Status checkRepeatedNames(const CommandLine &line) {
  std::map<std::string, std::string> defined;
  for (const auto &[name, value] : line.module.defines)
    if (const std::string &first = defined.try_emplace(name, value).first->second; first != value)
      return Error(concat("-D gives '", name, "' twice, as '", first, "' and as '", value, "'"));
  std::set<std::pair<size_t, std::string>> named;
  for (size_t i = 0; i < line.values.size(); ++i)
    if (!named.emplace(line.valueOwners[i], line.values[i].first).second)
      return Error("'" + line.values[i].first + "' is given twice");
  return {};
}

Status checkOutputs(const CommandLine &line) {
  bool isBundle = line.emit == "bundle" || line.command == "bundle";
  bool hasLaunchers = !line.header.empty() || !line.source.empty();
  if (!isBundle && line.selections.size() > 1)
    return Error("only a bundle takes several kernels or signatures");
  if (!isBundle && hasLaunchers)
    return Error("--header and --source need --emit bundle");
  if (line.withIr && !isBundle && line.command == "compile")
    return Error("--with-ir needs --emit bundle");
  if (line.strip && line.output.empty() && !hasLaunchers)
    return Error("--strip needs -o or --source");
  if (!hasLaunchers && !line.bundleName.empty())
    return Error("--bundle-name needs --header or --source");
  if (line.ptxOnly && line.emit == "binary")
    return Error("--emit binary is machine code, so it cannot be --ptx-only");
  if ((line.output.empty() || line.output == "-") && !line.depfile.empty())
    return Error("--depfile needs -o and a file");
  if (line.output.empty() && (line.emit == "binary" || (line.emit == "bundle" && !hasLaunchers)))
    return Error("--emit " + line.emit + " needs -o");
  if (line.emit == "binary" && line.targets.size() > 1)
    return Error("--emit binary takes one target; a bundle holds several");
  if (line.layoutLine != 0 && line.svg.empty())
    return Error("--line needs --svg");
  return {};
}

Status checkRecordOptions(const CommandLine &line) {
  if (line.files.size() > 1)
    return Error("--from takes the place of a file, but '" + line.files.front() +
                 "' was given too");
  if (line.emit != "bundle")
    return Error("--from needs --emit bundle");
  auto isSet = [](const Selection &each) { return each.signature || each.options != Options(); };
  if (std::ranges::any_of(line.selections, isSet) || !line.module.tuningFile.empty() ||
      !line.module.tritonVersion.empty())
    return Error(
        "the record gives the signatures, their options, the tuning and the Triton version");
  return {};
}

Status checkComplete(const CommandLine &line, const Command &command) {
  size_t most = command.bit == Devices                     ? 0
                : (command.bit & (Bundle | Variants)) != 0 ? SIZE_MAX
                                                           : 1;
  if (Status status = line.record.empty() ? Status() : checkRecordOptions(line); !status)
    return status;
  if (line.files.size() > most)
    return Error("unexpected argument '" + line.files[most] + "'");
  if (most != 0 && command.bit != Attention && line.files.empty())
    return Error("no file was given");
  for (const Selection &selection : line.selections) {
    if (!line.record.empty())
      break;
    if ((command.bit & Compiling) != 0 && selection.kernel.empty())
      return Error("no kernel was given; name one with -n");
    if ((command.bit & (Compile | Report)) != 0 && !selection.signature)
      return Error("no signature was given for '" + selection.kernel + "'; give one with -s");
  }
  if (command.bit == Attention && line.output.empty())
    return Error("no output was given; name one with -o");
  if ((command.bit & (Compile | Report | Attention)) != 0 && line.targets.empty())
    return Error("no target was given; name one with --target");
  if ((command.bit & Launching) != 0 && line.grid.empty())
    return Error("no grid was given; give one with --grid");
  if (command.bit == Run && line.targets.size() > 1)
    return Error("'run' takes one target; 'check' takes several");
  if (command.bit == Mask && line.targets.size() > 1)
    return Error("'mask' takes one target");
  if (Status status = checkRepeatedNames(line); !status)
    return status;
  return checkOutputs(line);
}

} // namespace

std::vector<std::string> splitList(std::string_view text) {
  std::vector<std::string> parts(1);
  int depth = 0;
  char quote = 0;
  for (char c : text) {
    if (quote != 0)
      quote = c == quote ? '\0' : quote;
    else if (c == '\'' || c == '"')
      quote = c;
    else
      depth += (c == '(' || c == '[') - (c == ')' || c == ']');
    if (c == ',' && depth == 0 && quote == 0)
      parts.emplace_back();
    else
      parts.back() += c;
  }
  for (std::string &part : parts)
    part = std::string(trim(part));
  if (parts.back().empty())
    parts.pop_back();
  return parts;
}

Result<CommandLine> parseCommandLine(std::span<const std::string> words) {
  if (words.empty())
    return Error("no command was given");
  const Command *command = findCommand(words[0]);
  if (!command)
    return Error("there is no command '" + words[0] + "'");
  Parser parser;
  CommandLine &line = parser.line;
  line.command = words[0];
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string &word = words[i];
    if (word.size() > 1 && word[0] == '-') {
      if (Status status = readFlag(parser, *command, words, i); !status)
        return status.error();
    } else if ((command->bit & (Launching | Variants)) == 0 || line.files.empty() ||
               !addPair(line.values, word)) {
      line.files.push_back(word);
    } else {
      line.valueOwners.push_back(line.files.size() - 1);
    }
  }
  if (!line.record.empty())
    line.files.push_back(line.record);
  if (Status status = checkComplete(line, *command); !status && !line.wantsHelp)
    return status.error();
  if (line.variant.headSizes.empty())
    line.variant.headSizes.push_back({128, 128});
  return std::move(line);
}

std::string usage(std::string_view name) {
  std::vector<std::vector<std::string>> rows;
  const Command *command = findCommand(name);
  if (!command) {
    for (const Command &each : kCommands)
      rows.push_back({"  " + std::string(each.name), std::string(each.summary)});
    return "usage: nereid COMMAND ...\n\n" + formatTable(rows) +
           "\n'nereid COMMAND --help' lists a command's options.\n";
  }
  for (const Flag &flag : kFlags)
    if ((flag.commands & command->bit) != 0)
      rows.push_back({concat("  ", flag.shortName.empty() ? "    " : concat(flag.shortName, ", "),
                             flag.longName, " ", flag.value),
                      std::string(flag.help)});
  std::string text = concat("usage: nereid ", command->name, " ", command->synopsis, "\n\n",
                            command->summary, "\n\n", formatTable(rows));
  if ((command->bit & (Launching | Variants)) != 0)
    text += "\nA VALUE is a literal, a tuple, @file.npy, or an array such as zeros:fp32:64x64,\n"
            "randn:bf16:4096, rand:fp16:8x8, ones:i32:16 or arange:i64:100.\n";
  return text;
}

} // namespace nereid::cli
