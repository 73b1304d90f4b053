// Names, globals and the environment. A module runs from top to bottom when something is first
// asked of it, once for each target.
#include "compiler/frontend/eval/Evaluator.h"

#include <llvm/Support/SaveAndRestore.h>

using llvm::SaveAndRestore;
using llvm::StringRef;

namespace nereid::frontend {
namespace {

using Kind = Object::Kind;

bool isPlainData(const Object &value) {
  return !value.isConstexpr && !value.memberOf() &&
         (value.isNumber() || value.is(Kind::String) ||
          (value.isSequence() && !value.instanceOf()));
}

} // namespace

Object Evaluator::readName(StringRef name) {
  // A comprehension does not see the variables of a class around it.
  bool isHidden = frame->isClassBody && !frame->comprehended.empty() &&
                  !llvm::is_contained(frame->comprehended, name);
  if (auto local = frame->locals.find(name);
      !isHidden && local != frame->locals.end() && local->second)
    return force(local->second, name);
  if (frame->function && frame->function->captured)
    if (Object captured = frame->function->captured->lookup(name))
      return handOver(force(captured, name));
  if (Object global = readGlobal(name); global || failure)
    return global;

  HostLock lock = lockHost();
  std::vector<StringRef> known = namesOf(*frame->module);
  llvm::append_range(known, namesOf(*findPreludeModule("builtins")));
  llvm::append_range(known, llvm::make_first_range(frame->locals));
  return fail("'" + name + "' is not defined" + suggest(name, known), "NameError");
}

Object Evaluator::readGlobal(StringRef name) {
  HostLock lock = lockHost();
  Module &module = *frame->module;
  Object value = findGlobal(module, name);
  if (!value && !failure) {
    value = findModuleAttribute(*findPreludeModule("builtins"), name);
    return value || failure ? value : force(enter(module).others, name, /*isGlobal=*/true);
  }
  if (inKernel() && !module.isPrelude() && isPlainData(value) &&
      !truth(
          call(prelude("triton.knobs", "_is_on"),
               {{Object::ofString("TRITON_ALLOW_NON_CONSTEXPR_GLOBALS"), Object::ofBool(false)}})))
    return fail("a kernel cannot read the plain global '" + name + "'; define it as '" + name +
                " = tl.constexpr(" + format(value) + ")'");
  return handOver(value);
}

Object Evaluator::force(Object value, StringRef name, bool isGlobal) {
  if (value.is(Kind::Cell) || value.is(Kind::Import)) {
    HostLock lock = lockHost();
    if (value.is(Kind::Cell))
      return value.cell() ? force(value.cell(), name)
                          : fail("'" + name + "' has no value yet", "NameError");
    value = forceImport(value.import());
    // Python would have raised it at the import, out of reach of any `try` around this use.
    if (failure)
      failure->exception = "";
    return value;
  }
  return value.doubt() ? failUnknown(value.doubt(), name, isGlobal) : value;
}

const Target *Evaluator::askTarget() {
  if (running && !running->isPrelude())
    worldOf(*running).dependsOnTarget = true;
  dependsOnTarget = true;
  return target;
}

World &Evaluator::worldOf(const Module &module) {
  return (module.isPrelude() ? currentProgram() : *module.program).world(target);
}

Namespace &Evaluator::enter(Module &module) {
  if (module.isPrelude()) {
    if (!module.builtIn.isStarted && !failure)
      run(module, module.builtIn);
    return module.builtIn;
  }
  World &world = worldOf(module);
  Namespace &space = world.spaces[&module];
  reads.insert(&module);
  if (running && !running->isPrelude())
    worldOf(*running).spaces[running].reads.insert(&module);
  if (!space.isStarted && !failure)
    for (Module *package : module.program->packagesOf(module))
      if (!world.spaces[package].isStarted && reachesOut(*package))
        run(*package, world.spaces[package]);
  if (!space.isStarted && !failure)
    run(module, space);
  dependsOnTarget |= world.dependsOnTarget;
  return space;
}

void Evaluator::run(Module &module, Namespace &space) {
  Deeper deeper(*this);
  space.isStarted = static_cast<bool>(deeper);
  if (!space.isStarted || !module.tree)
    return;
  Frame top{.module = &module, .globals = &space};
  SaveAndRestore inFrame(frame, &top);
  SaveAndRestore innermost(running, &module);
  SaveAndRestore isRunning(space.isRunning, true);
  SaveAndRestore<TensorBuilder *> noTensors(builder, nullptr);
  SaveAndRestore<uint64_t> ownSteps(steps, 0);
  SaveAndRestore asImported(unseen);
  if (space.importedAt != SIZE_MAX)
    unseen = {space.importedAt, worldOf(module).changes.size()};

  // A statement that passes a limit is skipped like any other, but only once is it given back its
  // steps.
  bool isForgiven = false;
  for (const Stmt *stmt : module.tree->body) {
    if (exec(*stmt) != Flow::Failed || !failure)
      continue;
    if (module.isPrelude()) {
      space = {};
      return;
    }
    if (failure->kind == Failure::Kind::Limit && !std::exchange(isForgiven, true))
      steps = 0;
    skip(*stmt);
  }
}

Object Evaluator::lookUpIn(const World &world, const Namespace &space, StringRef name) const {
  auto changes = llvm::ArrayRef(world.changes);
  auto concerns = [&](const World::Change &change) {
    return change.space == &space && change.name == name;
  };
  if (unseen.begin < unseen.end && unseen.end <= changes.size() &&
      llvm::none_of(changes.drop_front(unseen.end), concerns))
    for (const World::Change &change : changes.slice(unseen.begin, unseen.end - unseen.begin))
      if (concerns(change))
        return change.before;
  return space.globals.lookup(name);
}

Object Evaluator::lookUp(Module &module, StringRef name) {
  Namespace &space = enter(module);
  if (!module.isPrelude())
    return lookUpIn(worldOf(module), space, name);
  if (!frame->module->isPrelude() || (frame->caller && !builder)) {
    World &world = worldOf(module);
    if (auto patched = world.spaces.find(&module); patched != world.spaces.end())
      if (Object value = lookUpIn(world, patched->second, name))
        return value;
  }
  return space.globals.lookup(name);
}

void Evaluator::change(World &world, Namespace &space, StringRef name, Object value) {
  name = world.names.save(name);
  world.changes.push_back({&space, name, std::exchange(space.globals[name], std::move(value))});
}

void Evaluator::setGlobal(Module &module, StringRef name, Object value) {
  enter(module);
  World &world = worldOf(module);
  change(world, world.spaces[&module], name, std::move(value));
}

std::vector<StringRef> Evaluator::namesOf(Module &module) {
  std::vector<StringRef> names;
  for (const auto &[name, value] : enter(module).globals)
    if (value)
      names.push_back(name);
  return names;
}

Object Evaluator::findGlobal(Module &module, StringRef name) {
  HostLock lock = lockHost();
  bool isShared = running && running->isPrelude();
  if (const std::string *text =
          isShared
              ? nullptr
              : (module.program ? *module.program : currentProgram()).findDefine(&module, name))
    return evaluateDefine(module, *text);
  if (name == "__name__")
    return Object::ofString(module.name);
  // The program that imports the file may call such a function at any time.
  for (const Expr *reassigned : module.tree ? Exprs(module.tree->reassignedGlobals) : Exprs())
    if (reassigned->text == name)
      return force(
          Object::unknown({Failure::Kind::HostOnly,
                           "",
                           {{module.file(), reassigned->position, "a function assigns it"}}}),
          name, /*isGlobal=*/true);
  return force(lookUp(module, name), name, !module.isPrelude());
}

Object Evaluator::findVariable(StringRef name) {
  HostLock lock = lockHost();
  Program &owner = currentProgram();
  if (const std::string *text = owner.findDefine(nullptr, name))
    return Object::ofString(*text);
  World &world = owner.world(target);
  Object written = lookUpIn(world, world.environment, name);
  if (Object value = written ? written : world.environment.others)
    return force(value, name, /*isGlobal=*/true);
  std::optional<std::string> value = running && !running->isPrelude()
                                         ? running->program->variableAtLoad(name)
                                         : program.variableNow(name);
  return value ? Object::ofString(std::move(*value)) : Object::none();
}

void Evaluator::setEnvironmentVariable(StringRef name, Object value) {
  HostLock lock = lockHost();
  World &world = currentProgram().world(target);
  change(world, world.environment, name, std::move(value));
}

Object Evaluator::evaluateIn(Module &module, const Expr &expr) {
  HostLock lock = lockHost();
  Frame top{.module = &module};
  SaveAndRestore inFrame(frame, &top);
  SaveAndRestore<TensorBuilder *> noTensors(builder, nullptr);
  return eval(expr);
}

Object Evaluator::evaluateText(const std::string &text) {
  HostLock lock = lockHost();
  const Expr *expr = program.parseDefine(text);
  return expr ? evaluateIn(*findPreludeModule("_defines"), *expr)
              : fail("'" + text + "' is not an expression");
}

Object Evaluator::evaluateDefine(Module &module, const std::string &text) {
  Object value = evaluateText(text);
  if (const Expr *expr = value ? nullptr : program.parseDefine(text)) {
    takeFailure();
    value = evaluateIn(module, *expr);
  }
  takeFailure();
  if (!value)
    value = Object::ofString(text);
  value.isConstexpr = true;
  return value;
}

Object Evaluator::prelude(StringRef module, StringRef name) {
  HostLock lock = lockHost();
  return force(enter(*findPreludeModule(module)).globals.lookup(name), name);
}

} // namespace nereid::frontend
