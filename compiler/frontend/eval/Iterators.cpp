// Iterators, generators and the views of a dict are computed at once, as lists. Python computes
// them as they are read, which differs in two ways. In both, the list becomes unknown:
//
// 1. An iterator is read a second time.
// 2. One that a variable holds is read after something has changed that it might depend on.
//
// Python may also stop reading early. So a generator may change only what it has made itself.
#include "compiler/frontend/eval/Evaluator.h"

namespace nereid::frontend {

Object Evaluator::makeLazy(const Object &list, Object::Lazy lazy) {
  if (!builder && list.is(Object::Kind::List))
    list.setLazy(lazy);
  return list;
}

void Evaluator::expire(const Object &lazy, const llvm::Twine &reason) {
  if (!lazy.doubt())
    lazy.forget(
        Object::unknown({Failure::Kind::HostOnly, "", {here(reason + "; make it a list")}}));
}

void Evaluator::noteChange(const Object &container) {
  bool onlyVariable = !container;
  if (generatorStart && !onlyVariable && !container.isMadeSince(*generatorStart))
    failHostOnly("a generator changes this as far as it is read; make it a list");
  llvm::erase_if(heldLazily, [&](const Object &lazy) {
    if (onlyVariable && lazy.lazy() == Object::Lazy::View)
      return false;
    expire(lazy, "this may change what an iterator or a view that was made earlier gives");
    return true;
  });
}

void Evaluator::noteAssignment(llvm::StringRef name, const Object &value) {
  if (frame->mode != Mode::Host || frame->module->isPrelude() ||
      llvm::is_contained(frame->comprehended, name))
    return;
  Object before =
      frame->globals ? frame->globals->globals.lookup(name) : frame->locals.lookup(name);
  if (before.is(Object::Kind::Cell) ? before.cell() : before)
    noteChange(Object());
  if (value.lazy() != Object::Lazy::No)
    heldLazily.push_back(value);
}

} // namespace nereid::frontend
