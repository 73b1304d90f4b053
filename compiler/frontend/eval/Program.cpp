#include "compiler/frontend/eval/Program.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Process.h>

#include <unistd.h>

namespace nereid::frontend {
namespace {

namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

std::string absolute(llvm::StringRef name) {
  llvm::SmallString<128> result(name);
  if (fs::make_absolute(result))
    return name.str();
  path::remove_dots(result, /*remove_dot_dot=*/true);
  return result.str().str();
}

std::string initFileOf(const std::string &folder) { return folder + "/__init__.py"; }

/// The folder that holds the outermost package around `folder`.
std::string packageRootOf(std::string folder) {
  while (path::has_parent_path(folder) && fs::is_regular_file(initFileOf(folder)))
    folder = path::parent_path(folder).str();
  return folder;
}

} // namespace

HostLock lockHost() {
  static auto *mutex = new HostLock::mutex_type;
  return HostLock(*mutex);
}

World::~World() {
  for (const Object &cycle : cycles)
    cycle.cell() = {};
}

Program::Program(std::shared_ptr<const SyntaxTree> tree, bool isOnDisk, SourceOptions options)
    : settings(std::move(options)) {
  std::string file = absolute(tree->file.name());
  std::string folder = isOnDisk ? path::parent_path(file).str() : "";
  bool isPackage = isOnDisk && path::filename(file) == "__init__.py";
  std::string name = path::stem(isPackage ? folder : file).str();
  if (isOnDisk)
    roots = {packageRootOf(folder), folder};
  for (const std::string &include : settings.includeDirs)
    roots.push_back(absolute(include));
  modules.push_back(
      std::make_unique<Module>(Module{this, name, folder, isPackage, std::move(tree), isOnDisk}));
  first = modules.front().get();
  if (isOnDisk)
    byPath[isPackage ? folder : file] = first;
  if (settings.environment) {
    environment.insert(settings.environment->begin(), settings.environment->end());
    return;
  }
  for (char **entry = environ; entry && *entry; ++entry) {
    auto [variable, value] = llvm::StringRef(*entry).split('=');
    environment.try_emplace(variable, value);
  }
}

std::unique_ptr<Program> Program::restart() const {
  auto copy = std::make_unique<Program>(first->tree, first->isOnDisk, settings);
  copy->roots = roots;
  copy->first->folder = first->folder;
  copy->trees = trees;
  copy->environment = environment;
  return copy;
}

Result<Module *> Program::load(const std::string &path, std::string name, bool isPackage) {
  if (Module *known = byPath.lookup(path))
    return known;
  std::string file = isPackage ? initFileOf(path) : path;
  std::shared_ptr<const SyntaxTree> tree = trees.lookup(file);
  if (!tree && fs::is_regular_file(file)) {
    auto parsed = parse(SourceFile::read(file));
    if (!parsed)
      return parsed.error();
    trees[file] = tree = std::move(*parsed);
  }
  std::string folder = isPackage ? path : path::parent_path(path).str();
  modules.push_back(std::make_unique<Module>(
      Module{this, std::move(name), folder, isPackage, tree, tree != nullptr}));
  return byPath[path] = modules.back().get();
}

Result<Module *> Program::loadText(const SourceText &given) {
  if (Module *known = byQuery.lookup(given.module))
    return known;
  auto parsed = parse(SourceFile::decode(given.file, given.text));
  if (!parsed)
    return parsed.error();
  modules.push_back(
      std::make_unique<Module>(Module{this, given.module, "", false, std::move(*parsed)}));
  return byQuery[given.module] = modules.back().get();
}

llvm::SmallVector<Module *> Program::packagesOf(const Module &module) {
  llvm::SmallVector<Module *> packages;
  llvm::StringRef folder = module.isPackage ? path::parent_path(module.folder) : module.folder;
  for (; path::has_parent_path(folder) && fs::is_regular_file(initFileOf(folder.str()));
       folder = path::parent_path(folder))
    if (Result<Module *> package = load(folder.str(), path::filename(folder).str(), true))
      packages.insert(packages.begin(), *package);
  return packages;
}

bool Program::canFind(llvm::StringRef name) const {
  return findPreludeModule(name) || llvm::any_of(roots, [&](const std::string &root) {
           return fs::is_directory(root + "/" + name) || fs::exists(root + "/" + name + ".py");
         });
}

bool Program::isNear(const Module &importer, llvm::StringRef dotted) const {
  llvm::StringRef top = dotted.split('.').first;
  if (importer.folder.empty() || findPreludeModule(top))
    return false;
  std::string stem = importer.folder + "/" + top.str();
  if (top.empty() || fs::is_regular_file(stem + ".py"))
    return true;
  std::string root = packageRootOf(importer.folder);
  if (root == importer.folder)
    return fs::is_directory(stem);
  return llvm::StringRef(importer.folder + "/").starts_with(root + "/" + top.str() + "/");
}

std::optional<std::string> Program::variableAtLoad(llvm::StringRef name) const {
  auto found = environment.find(name);
  return found == environment.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::string> Program::variableNow(llvm::StringRef name) {
  if (settings.environment)
    return variableAtLoad(name);
  for (const Reading *reading = readings.get(); reading; reading = reading->next.get())
    if (reading->name == name)
      return reading->value;
  readings = std::make_unique<Reading>(
      Reading{name.str(), llvm::sys::Process::GetEnv(name), std::move(readings)});
  newestReading.store(readings.get(), std::memory_order_release);
  return readings->value;
}

std::vector<std::pair<std::string, std::string>> Program::variablesRead() const {
  std::vector<std::pair<std::string, std::string>> found;
  for (const Reading *reading = newestReading.load(std::memory_order_acquire); reading;
       reading = reading->next.get())
    if (const std::optional<std::string> &value = reading->value)
      found.emplace_back(reading->name, *value);
  return found;
}

std::string_view Program::findChangedVariable() const {
  for (const Reading *reading = newestReading.load(std::memory_order_acquire); reading;
       reading = reading->next.get()) {
    const char *now = std::getenv(reading->name.c_str());
    if (now ? reading->value != now : reading->value.has_value())
      return reading->name;
  }
  return {};
}

Result<Module *> Program::findIn(llvm::ArrayRef<std::string> folders, llvm::StringRef parent,
                                 llvm::StringRef name) {
  std::string dotted = parent.empty() ? name.str() : (parent + "." + name).str();
  std::string query = llvm::join(folders, ":") + ":" + name.str();
  if (auto known = byQuery.find(query); known != byQuery.end())
    return known->second;

  std::string found;
  for (const std::string &folder : folders) {
    std::string stem = folder + "/" + name.str();
    bool isPackage = fs::is_regular_file(initFileOf(stem));
    if (isPackage || fs::is_regular_file(stem + ".py")) {
      found = isPackage ? stem : stem + ".py";
      break;
    }
    if (found.empty() && fs::is_directory(stem))
      found = stem;
  }
  Result<Module *> module = nullptr;
  if (!found.empty())
    module = load(found, dotted, !found.ends_with(".py"));
  if (module)
    byQuery[query] = *module;
  return module;
}

Result<Module *> Program::findSubmodule(Module &package, llvm::StringRef name) {
  if (!package.isPackage)
    return nullptr;
  if (!package.isPrelude())
    return findIn(package.folder, package.name, name);
  if (package.name != "torch" || name != "_inductor")
    return findPreludeModule(package.name + "." + name.str());
  // The prelude only models PyTorch, but Inductor's kernels call jit functions that it ships.
  auto folders =
      llvm::map_to_vector(roots, [](const std::string &root) { return root + "/torch"; });
  return findIn(folders, package.name, name);
}

Result<Module *> Program::findModule(Module &importer, llvm::StringRef dotted) {
  Result<Module *> module = nullptr;
  llvm::StringRef rest = dotted.ltrim('.');
  llvm::StringRef name;
  if (size_t level = dotted.size() - rest.size(); level > 0) {
    llvm::StringRef folder = importer.folder;
    while (--level > 0)
      folder = path::parent_path(folder);
    if (!folder.empty())
      module = load(folder.str(), path::filename(folder).str(), /*isPackage=*/true);
  } else if (auto given = std::ranges::find(settings.texts, dotted, &SourceText::module);
             given != settings.texts.end()) {
    return loadText(*given);
  } else {
    std::tie(name, rest) = rest.split('.');
    Module *builtIn = findPreludeModule(name);
    module = builtIn ? builtIn : findIn(roots, "", name);
  }
  while (module && *module && !rest.empty()) {
    std::tie(name, rest) = rest.split('.');
    module = findSubmodule(**module, name);
  }
  return module;
}

const std::string *Program::findDefine(const Module *module, llvm::StringRef name) const {
  for (const auto &[key, value] : llvm::reverse(settings.defines)) {
    llvm::StringRef qualifier = key;
    if (!qualifier.consume_back(name))
      continue;
    if (qualifier.empty() && !(module && module->isPrelude()))
      return &value;
    if (!module || !qualifier.consume_back("."))
      continue;
    std::string dotted = module->isPrelude() ? "/" + module->name : module->folder;
    if (!module->isPackage)
      dotted += "/" + (module->isOnDisk ? path::stem(module->file()->name()).str() : module->name);
    llvm::replace(dotted, '/', '.');
    if (dotted.ends_with("." + qualifier.str()))
      return &value;
  }
  return nullptr;
}

const Expr *Program::parseDefine(const std::string &value) {
  auto [entry, isNew] = parsedDefines.try_emplace(value);
  if (isNew)
    if (auto tree = parse(SourceFile::decode("<define>", value)))
      entry->second = std::move(*tree);
  Suite body = entry->second ? entry->second->body : Suite();
  return body.size() == 1 && body[0]->kind == Stmt::Kind::Expression ? body[0]->value : nullptr;
}

} // namespace nereid::frontend
