// Sampan after other libraries' headers. guest_test.py builds this with strict warnings as errors.
#include <Eigen/Core>
#include <type_traits>
#include <vector>

// After Eigen, which does not survive its macros.
#include <X11/Xlib.h>

// What any Qt header defines, and what windows.h does.
// NOLINTBEGIN(readability-identifier-naming)
#define slots
#define signals public
#define emit
#define forever for (;;)
#define near
#define far
#define small char
#define interface struct
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
// NOLINTEND(readability-identifier-naming)

#include <sampan/io.hpp>
#include <sampan/sampan.hpp>
#include <sampan/text.hpp>
#include <sampan/vision.hpp>

static_assert(max(1, 2) == 2 && min(1, 2) == 1 && None == 0 && std::is_same_v<small, char>, "the macros are back");
static_assert(!std::is_constructible_v<sampan::Tensor<sampan::Shape<2, 3>>, const Eigen::MatrixXf&>);

int main() {
  using namespace sampan;
  Parameter<Shape<2>> weight(Tensor<Shape<2>>{1, 2});
  optim::Optimizer opt{weight, optim::Sgd{.lr = 0.25}};
  opt.minimize(sum(weight * weight));
  return weight.to_vector() == std::vector<float>{0.5F, 1} ? 0 : 1;
}
