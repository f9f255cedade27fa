// What the header-only source of the mixed program does for the compiled one.
#pragma once

#include <sampan/io.hpp>
#include <sampan/sampan.hpp>

namespace header_only {

using Line = sampan::nn::Linear<2, 1>;
using Rows = sampan::Tensor<sampan::Shape<sampan::dyn, 2>>;

sampan::Loss<> loss_of(const Line& line, const Rows& x);
void save(const std::filesystem::path& path, const Line& line);
bool records_gradients();
int threads();

}  // namespace header_only
