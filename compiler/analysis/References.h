// Whether a kernel's results depend on which reference an online softmax ends with.
//
// Raising a row's reference by `d` divides its sums by `exp(d)`. That is followed through the code
// after the loop, and must cancel before anything else sees it. With `m`, `l` and `acc` as usual:
//
//     acc / l       the two factors cancel
//     m + log(l)    d - d
//     l == 0        holds under any factor
//     m             does not cancel, so storing it needs the true maximum
//
// A later softmax may take the state up, and then the same is asked of its results alone.
#pragma once

#include "compiler/analysis/OnlineSoftmax.h"

namespace nereid {

/// `all` has the kernel's softmaxes that meet no obstacle.
bool takesAnyReference(OnlineSoftmax softmax, llvm::ArrayRef<OnlineSoftmax> all);

} // namespace nereid
