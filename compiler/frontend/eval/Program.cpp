#include "compiler/frontend/eval/Program.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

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

Module::Module(Program *program, std::string name, std::string folder, bool isPackage,
               std::unique_ptr<SyntaxTree> syntax)
    : program(program), name(std::move(name)), folder(std::move(folder)), isPackage(isPackage),
      tree(std::move(syntax)) {
  if (!tree)
    return;
  outcomes.resize(tree->body.size());
  for (unsigned index = 0; index < tree->body.size(); ++index) {
    forEachWrittenName(tree->body[index], [&](llvm::StringRef written, bool) {
      auto &list = writers[written];
      if (list.empty() || list.back() != index)
        list.push_back(index);
    });
  }
}

Program::Program(std::unique_ptr<SyntaxTree> tree, bool isOnDisk, SourceOptions options)
    : settings(std::move(options)), hasFile(isOnDisk) {
  std::string file = absolute(tree->file.name());
  std::string folder = isOnDisk ? path::parent_path(file).str() : "";
  bool isPackage = isOnDisk && path::filename(file) == "__init__.py";
  std::string name = path::stem(isPackage ? folder : file).str();
  if (isOnDisk)
    roots = {packageRootOf(folder), folder};
  for (const std::string &include : settings.includeDirs)
    roots.push_back(absolute(include));
  modules.push_back(std::make_unique<Module>(this, name, folder, isPackage, std::move(tree)));
  first = modules.front().get();
  if (isOnDisk)
    byPath[isPackage ? folder : file] = &main();
}

Result<Module *> Program::load(const std::string &path, std::string name, bool isPackage) {
  if (Module *known = byPath.lookup(path))
    return known;
  std::string file = isPackage ? initFileOf(path) : path;
  std::unique_ptr<SyntaxTree> tree;
  if (fs::is_regular_file(file)) {
    auto parsed = parse(SourceFile::read(file));
    if (!parsed)
      return parsed.error();
    tree = std::move(*parsed);
  }
  std::string folder = isPackage ? path : path::parent_path(path).str();
  modules.push_back(
      std::make_unique<Module>(this, std::move(name), folder, isPackage, std::move(tree)));
  return byPath[path] = modules.back().get();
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
    if (qualifier.empty())
      return &value;
    if (!module || !qualifier.consume_back("."))
      continue;
    std::string dotted = module->folder;
    if (!module->isPackage)
      dotted += "/" + path::stem(module->file()->name()).str();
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
