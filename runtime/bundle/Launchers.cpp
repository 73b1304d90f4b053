#include "runtime/bundle/Launchers.h"

#include "runtime/Arguments.h"
#include "runtime/Text.h"
#include "runtime/bundle/Selection.h"

#include <algorithm>
#include <set>

namespace nereid {
namespace {

/// Keywords of C and C++, common macros, and the names that generated code uses itself.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char char8_t"
    " char16_t char32_t class co_await co_return co_yield compl complex concept const const_cast"
    " consteval constexpr constinit continue decltype default delete do double dynamic_cast else"
    " enum errno explicit export extern false float for friend goto if inline int linux long"
    " mutable namespace new noexcept not not_eq nullptr offsetof operator or or_eq private"
    " protected public register reinterpret_cast requires restrict return short signed sizeof"
    " static static_assert static_cast stderr stdin stdout struct switch template this"
    " thread_local throw true try typedef typeid typename typeof union unix unsigned using virtual"
    " void volatile wchar_t while xor xor_eq EOF I INFINITY NAN NULL int8_t int16_t int32_t"
    " int64_t uint8_t uint16_t uint32_t uint64_t nereid std arguments bundle grid stream"
    " defined size_t ptrdiff_t intptr_t uintptr_t intmax_t uintmax_t max_align_t nullptr_t"
    " _Alignas _Alignof _Atomic _Bool _Complex _Generic _Imaginary _Noreturn _Pragma"
    " _Static_assert _Thread_local ";

constexpr std::string_view kLimited[] = {
    "INT",    "UINT",   "SIZE_", "SSIZE_", "PTRDIFF_", "SIG_ATOMIC_", "WCHAR_", "WINT_",  "CHAR_",
    "SCHAR_", "UCHAR_", "SHRT_", "USHRT_", "LONG_",    "ULONG_",      "LLONG_", "ULLONG_"};

/// By `ScalarType`. C has no names for the narrow floats.
constexpr struct {
  const char *enumerator;
  const char *inC;
} kTypes[] = {{"Bool", "bool"},       {"I8", "int8_t"},      {"I16", "int16_t"},
              {"I32", "int32_t"},     {"I64", "int64_t"},    {"U8", "uint8_t"},
              {"U16", "uint16_t"},    {"U32", "uint32_t"},   {"U64", "uint64_t"},
              {"F16", "void"},        {"BF16", "void"},      {"F32", "float"},
              {"F64", "double"},      {"F8E4M3", "void"},    {"F8E5M2", "void"},
              {"F8E4M3FNUZ", "void"}, {"F8E5M2FNUZ", "void"}};

bool isWordCharacter(char c) {
  return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

bool isReserved(std::string_view name) {
  // The limits and constants of <stdint.h> and <limits.h>, such as INT8_MAX.
  bool isLimit = std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; }) &&
                 (name.ends_with("_MAX") || name.ends_with("_MIN") || name.ends_with("_C")) &&
                 std::ranges::any_of(kLimited, [&](auto type) { return name.starts_with(type); });
  return isLimit || kReserved.find(" " + std::string(name) + " ") != std::string_view::npos;
}

/// Hands out identifiers that are distinct, and safe whatever text they are made from.
class Names {
public:
  /// A byte outside ASCII becomes `x` and two hex digits.
  std::string claim(std::string_view text) {
    constexpr std::string_view kDigits = "0123456789ABCDEF";
    std::string name;
    for (unsigned char c : text) {
      if (c >= 0x80)
        name += {'x', kDigits[c / 16], kDigits[c % 16]};
      else
        name += isWordCharacter(static_cast<char>(c)) ? static_cast<char>(c) : '_';
    }
    if (name.empty() || (name[0] >= '0' && name[0] <= '9') || name.starts_with("nereid_") ||
        name.starts_with("NEREID_") || name.starts_with("__"))
      name.insert(0, "n");
    while (isReserved(name) || !taken.insert(name).second)
      name += '_';
    return name;
  }

private:
  std::set<std::string> taken;
};

bool isIdentifier(std::string_view text) { return Names().claim(text) == text; }

/// One for each kernel. A name that needs no change is never given to another kernel.
std::vector<std::string> functionNames(const BundleContents &contents) {
  Names names;
  std::vector<std::string> functions(contents.kernels.size());
  for (bool unchanged : {true, false})
    for (size_t i = 0; i < functions.size(); ++i)
      if (isIdentifier(contents.kernels[i].name) == unchanged)
        functions[i] = names.claim(contents.kernels[i].name);
  return functions;
}

/// `code`, out of the reach of any macro that the includer has under one of `names`.
std::string shielded(const std::set<std::string> &names, const std::string &code) {
  std::string before, after;
  for (const std::string &name : names) {
    before += "#pragma push_macro(\"" + name + "\")\n#undef " + name + "\n";
    after += "#pragma pop_macro(\"" + name + "\")\n";
  }
  return before + "\n" + code + after;
}

/// Printable ASCII that cannot end a string literal, join two lines or form a trigraph.
std::string escaped(std::string_view bytes, bool escapeQuotes = true) {
  std::string text;
  for (unsigned char c : bytes) {
    if (c >= ' ' && c <= '~' && c != '\\' && c != '?' && (c != '"' || !escapeQuotes))
      text += static_cast<char>(c);
    else
      text += {'\\', static_cast<char>('0' + c / 64), static_cast<char>('0' + c / 8 % 8),
               static_cast<char>('0' + c % 8)};
  }
  return text;
}

std::string literal(std::string_view bytes) { return '"' + escaped(bytes) + '"'; }

std::string comment(std::string_view text) {
  std::string lines;
  for (size_t start = 0; start < text.size();) {
    size_t end = std::min(text.find('\n', start), text.size());
    lines += "/// " + escaped(text.substr(start, end - start), false) + "\n";
    start = end + 1;
  }
  return lines;
}

/// All that the variants of a kernel take for one parameter.
struct Accepted {
  std::set<ScalarType> pointees;
  std::set<ScalarType> scalars;
  bool none = false;
  bool text = false;
  bool other = false;

  void add(const KernelImage &image, const BundleRequirement &requirement) {
    using enum Argument::Kind;
    Argument::Kind constant = requirement.constant.kind;
    if (requirement.kind == BundleRequirement::Kind::Passed) {
      const KernelArgument &argument = image.arguments[requirement.argument];
      (argument.isPointer ? pointees : scalars).insert(argument.type);
    } else if (requirement.kind == BundleRequirement::Kind::One) {
      scalars.insert(requirement.type);
    } else if (requirement.kind == BundleRequirement::Kind::Tuple) {
      other = true;
    } else if (constant == Bool || constant == Integer || constant == Float) {
      scalars.insert(constant == Bool      ? ScalarType::Bool
                     : constant == Integer ? ScalarType::I64
                                           : ScalarType::F64);
    } else {
      (constant == None ? none : constant == Text ? text : other) = true;
    }
  }
};

/// One parameter in one language: its declaration, which is empty if the launcher does not take it,
/// and the value that is passed on.
struct Spelling {
  std::string declaration;
  std::string value;
};

struct Parameter {
  Spelling c;
  Spelling cpp;
};

Parameter pointerParameter(const std::string &name, ScalarType pointee, bool mayBeNone) {
  const auto &type = kTypes[static_cast<size_t>(pointee)];
  std::string value = "nereid_bundle_pointer(" + name + ", NULL)";
  return {{"const " + std::string(type.inC) + " *" + name,
           mayBeNone ? name + " ? " + value + " : nereid_bundle_none()" : value},
          {"nereid::PointerTo<nereid::ScalarType::" + std::string(type.enumerator) + "> " + name,
           mayBeNone ? name + ".orNone()" : name}};
}

/// Signed integers are taken as 64 bits, so that one that is too large is refused, not truncated.
std::optional<Parameter> scalarParameter(const std::string &name,
                                         const std::set<ScalarType> &types) {
  auto spell = [&](const std::string &type, const std::string &maker) {
    return Parameter{{type + " " + name, "nereid_bundle_" + maker + "(" + name + ")"},
                     {type + " " + name, name}};
  };
  if (std::ranges::all_of(types, isFloat))
    return spell(types.contains(ScalarType::F64) ? "double" : "float", "float");
  if (std::ranges::any_of(types, isFloat))
    return std::nullopt;
  if (*types.rbegin() == ScalarType::Bool)
    return spell("bool", "int");
  if (!types.contains(ScalarType::U64))
    return spell("int64_t", "int");
  if (std::ranges::none_of(types, isSignedInteger))
    return spell("uint64_t", "uint");
  return std::nullopt;
}

Parameter spellParameter(const BundleKernel &kernel, size_t index, const std::string &name) {
  Accepted all;
  for (const BundleVariant &variant : kernel.variants)
    all.add(*variant.image, variant.requirements[index]);
  bool isUniform = !all.other && !all.pointees.empty() + !all.scalars.empty() + all.text == 1;
  if (isUniform && all.pointees.size() == 1)
    return pointerParameter(name, *all.pointees.begin(), all.none);
  if (isUniform && !all.none && all.text)
    return {{"const char *" + name, "nereid_bundle_text(" + name + ")"},
            {"std::string_view " + name, name}};
  if (isUniform && !all.none && !all.scalars.empty())
    if (std::optional<Parameter> scalar = scalarParameter(name, all.scalars))
      return *scalar;
  return {{"nereid_bundle_value " + name, name}, {"nereid::Argument " + name, name}};
}

/// The prefix keeps a parameter apart from every keyword, type and macro.
std::vector<Parameter> spellParameters(const BundleKernel &kernel, const std::string &symbol) {
  Names names;
  names.claim(symbol);
  std::vector<Parameter> parameters;
  for (const ParameterUse &use : findParameterUses(kernel)) {
    size_t index = parameters.size();
    parameters.push_back(
        use.isOptional
            ? Parameter{{"", "nereid_bundle_unspecified()"},
                        {"", "nereid::Argument::unspecified()"}}
            : spellParameter(kernel, index, names.claim("arg_" + kernel.parameters[index])));
  }
  return parameters;
}

/// The declarations, each after a comma, and the values, each before one.
Spelling join(const std::vector<Parameter> &parameters, Spelling Parameter::*language) {
  Spelling all;
  for (const Parameter &parameter : parameters) {
    const Spelling &spelling = parameter.*language;
    if (!spelling.declaration.empty())
      all.declaration += ",\n    " + spelling.declaration;
    all.value += "      " + spelling.value + ",\n";
  }
  return all;
}

std::string cLauncher(const std::string &function, const std::string &symbol,
                      const BundleKernel &kernel, const std::vector<Parameter> &parameters) {
  Spelling all = join(parameters, &Parameter::c);
  return "static inline int " + function +
         "(\n    nereid_bundle_stream stream,\n    nereid_bundle_grid grid" + all.declaration +
         ") {\n" +
         (parameters.empty()
              ? "  const nereid_bundle_value *arguments = NULL;\n"
              : "  const nereid_bundle_value arguments[] = {\n" + all.value + "  };\n") +
         "  return nereid_bundle_launch(&" + symbol + ", " + literal(kernel.name) +
         ", stream, grid, arguments, " + std::to_string(parameters.size()) + ");\n}\n\n";
}

std::string cppLauncher(const std::string &function, const std::string &symbol,
                        const BundleKernel &kernel, const std::vector<Parameter> &parameters) {
  Spelling all = join(parameters, &Parameter::cpp);
  return "inline nereid::Status " + function +
         "(\n    const nereid::Stream &stream,\n    const nereid::Bundle::GridChoice &grid" +
         all.declaration + ") {\n  return nereid::detail::launchEmbedded(::" + symbol + ", " +
         literal(kernel.name) + ", stream, grid, {\n" + all.value + "  });\n}\n\n";
}

std::string declaration(const std::string &symbol) {
  return "#include <nereid/bundle_c.h>\n\n#ifdef __cplusplus\nextern \"C\" nereid_bundle " +
         symbol + ";\n#else\nextern nereid_bundle " + symbol + ";\n#endif\n\n";
}

std::string header(const std::string &name, const BundleContents &contents) {
  std::string symbol = name + "_bundle";
  std::string c;
  std::string cpp;
  std::vector<std::string> functions = functionNames(contents);
  Names globals;
  globals.claim(symbol);
  std::set<std::string> inC, inCpp{name};
  for (size_t i = 0; i < functions.size(); ++i) {
    const BundleKernel &kernel = contents.kernels[i];
    std::vector<Parameter> parameters = spellParameters(kernel, symbol);
    std::string about = comment(describe(kernel));
    std::string global = globals.claim(name + "_" + functions[i]);
    c += about + cLauncher(global, symbol, kernel, parameters);
    cpp += about + cppLauncher(functions[i], symbol, kernel, parameters);
    inC.insert(global);
    inCpp.insert(functions[i]);
  }
  return "#pragma once\n\n" + declaration(symbol) + shielded(inC, c) +
         "\n#if defined(__cplusplus) && __cplusplus >= 202002L\n#include <nereid/bundle.h>\n\n" +
         shielded(inCpp, "namespace " + name +
                             " {\n\ninline nereid::Result<nereid::Bundle> bundle() {\n" +
                             "  return nereid::Bundle::of(::" + symbol + ");\n}\n\n" + cpp +
                             "} // namespace " + name + "\n\n") +
         "#endif\n";
}

/// A string literal compiles many times faster than a list of numbers.
std::string source(const std::string &name, std::string_view bundle) {
  constexpr size_t kBytesPerLine = 64;
  std::string text = declaration(name + "_bundle") +
                     "#pragma GCC diagnostic ignored \"-Woverlength-strings\"\n"
                     "static const char bytes[] =";
  for (size_t start = 0; start < bundle.size(); start += kBytesPerLine)
    text += "\n" + literal(bundle.substr(start, kBytesPerLine));
  return text + ";\n\nnereid_bundle " + name + "_bundle = {bytes, sizeof bytes - 1, NULL};\n";
}

} // namespace

Result<LauncherSource> generateLaunchers(std::string_view name, std::string_view bundle) {
  std::string identifier(name);
  if (!isIdentifier(name))
    return Error("'" + identifier + "' cannot name launchers: it must be a C identifier that is " +
                 "not reserved");
  Result<BundleContents> contents = readBundle(bundle);
  if (!contents)
    return contents.error();
  std::string notice = "// Generated by Nereid. Edits will be lost.\n";
  return LauncherSource{notice + header(identifier, *contents),
                        notice + source(identifier, bundle)};
}

} // namespace nereid
