// The builtins of `triton.language.extra.nereid`, which look at how a value was computed.
#pragma once

#include "compiler/frontend/builtins/Native.h"

namespace nereid::frontend {

Object gradientNative(Call &call);
Object loadGradientsNative(Call &call);
Object boundsNative(Call &call);
Object boundableNative(Call &call);
Object dependsNative(Call &call);
Object pointwiseNative(Call &call);
Object assertAboutNative(Call &call);

} // namespace nereid::frontend
