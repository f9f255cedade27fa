// The released manual's code in one program, which is linked but never run.

// What givens.hpp includes, ahead of the macro below.
#include <iostream>
#include <sampan/cuda.cuh>
#include <sampan/dist/job_checkpoints.hpp>
#include <sampan/dist/mpi.hpp>
#include <sampan/io.hpp>
#include <sampan/models/mobilenet_ssd.hpp>
#include <sampan/models/pretrained_ssd.hpp>
#include <sampan/sampan.hpp>
#include <sampan/text.hpp>
#include <sampan/vision.hpp>

// Weak variables need no definition. Everything of the library's still does.
#define extern __attribute__((weak)) extern
#include "manual/givens.hpp"
#undef extern

namespace givens {

double accuracy(const Net& /*model*/) { std::abort(); }
void evaluate(const Net& /*model*/) { std::abort(); }
Tensor<Shape<dyn, dyn, 3>> transform(const vision::Image& /*photo*/) { std::abort(); }
std::pair<float, int> parse(const std::string& /*line*/) { std::abort(); }
Matrix recompute_md::attend(const Matrix& /*queries*/, const Matrix& /*visible*/) { std::abort(); }

}  // namespace givens

#include "manual/blocks.hpp"

// With sampan::compiled the tutorials are programs of their own. Here they share one parsing of the library's bodies.
#if !defined(SAMPAN_COMPILED)
#include <sampan/models/detect_all.hpp>

namespace gradients {
#include "manual/01_gradients.cpp"
}
namespace own_layer {
#include "manual/02_own_layer.cpp"
}
namespace resume {
#include "manual/03_resume.cpp"
}
namespace pretrained_backbone {
#include "manual/04_pretrained_backbone.cpp"
}
#endif

int main() {}
