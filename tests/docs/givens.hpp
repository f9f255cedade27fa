// What the docs' code takes for granted, beyond what the release's did. A page's own namespace, such as
// givens::gpu_md, can give a name another meaning.
#pragma once

#include "../release/manual/givens.hpp"
